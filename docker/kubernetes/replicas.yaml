# The number of replicas is the autoscaler's. No step migrates the database first: processes that
# start together do so one after another, under a lock in PostgreSQL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextup
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nextup
      app.kubernetes.io/component: replica
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nextup
        app.kubernetes.io/component: replica
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add variables that start with NEXTUP_, as the settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nextup
              app.kubernetes.io/component: replica
      containers:
        - name: nextup
          image: nextup:0.1.0
          args: [serve, --no-worker]
          envFrom:
            - configMapRef:
                name: nextup
            - secretRef:
                name: nextup
          env:
            # A GPU encodes at fp32, and a replica runs the same graph for text and new items.
            - name: NEXTUP_MEMORY_BUDGET
              value: 1GiB
          ports:
            - name: http
              containerPort: 8080
          # Memory is the budget, and the page cache for two generations of 500,000 items.
          resources:
            requests:
              cpu: "1"
              memory: 4Gi
              ephemeral-storage: 20Gi
            limits:
              memory: 4Gi
          startupProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          # Ready once it has fetched a generation, and still so while the database is away.
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          # Requests still arrive for a moment after a pod has left the Service.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/nextup
            - name: tmp
              mountPath: /tmp
      volumes:
        # Only a cache. It must be on disk: in memory, the index would count against the limit.
        - name: data
          emptyDir:
            sizeLimit: 20Gi
        - name: tmp
          emptyDir: {}
