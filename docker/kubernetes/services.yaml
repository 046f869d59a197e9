apiVersion: v1
kind: Service
metadata:
  name: nextup
spec:
  selector:
    app.kubernetes.io/name: nextup
    app.kubernetes.io/component: replica
  ports:
    - name: http
      port: 8080
      targetPort: http
---
# Its name resolves to every replica, ready or not: for Prometheus, and for loading the first items.
apiVersion: v1
kind: Service
metadata:
  name: nextup-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: nextup
    app.kubernetes.io/component: replica
  ports:
    - name: http
      port: 8080
      targetPort: http
