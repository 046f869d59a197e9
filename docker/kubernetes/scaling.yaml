apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: nextup
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: nextup
  minReplicas: 2
  # Each takes up to 6 of PostgreSQL's connections, of which there are 100 by default.
  maxReplicas: 10
  # Not memory: a replica fills its page cache whatever the load.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 60
  behavior:
    # A new replica must fetch a generation first, so they are given up slowly.
    scaleDown:
      stabilizationWindowSeconds: 900
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nextup
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nextup
      app.kubernetes.io/component: replica
