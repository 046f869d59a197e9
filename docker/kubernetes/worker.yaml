# With more replicas, the workers share the encoding of each job.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextup-worker
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nextup
      app.kubernetes.io/component: worker
  # A new pod may need the old one's GPU. It resumes the job from the checkpoint.
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nextup
        app.kubernetes.io/component: worker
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
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        # It has no port to probe. If it hangs, its lease lapses and an alert fires.
        - name: worker
          image: nextup:0.1.0-cuda
          args: [worker]
          envFrom:
            - configMapRef:
                name: nextup
            - secretRef:
                name: nextup
          env:
            # A job gets under half of this, and sets 1 GiB of its share aside for NVIDIA's libraries.
            - name: NEXTUP_MEMORY_BUDGET
              value: 4GiB
            - name: NEXTUP_GPU_MEMORY_BUDGET
              value: 8GiB
          # Memory is the budget, and the page cache for two generations of 500,000 items.
          resources:
            requests:
              cpu: "4"
              memory: 8Gi
              ephemeral-storage: 20Gi
            limits:
              memory: 8Gi
              nvidia.com/gpu: "1"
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
