# kubectl apply -k docker/kubernetes, once the Secret `nextup` exists: docs/operations.md has its keys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - replicas.yaml
  - scaling.yaml
  - services.yaml
  - worker.yaml

# Give the name under which your cluster pulls the images.
images:
  - name: nextup
    newName: nextup

# Settings of all pods. A change here restarts them.
configMapGenerator:
  - name: nextup
    literals:
      - NEXTUP_OBJECT_STORE=s3://nextup/production
      - NEXTUP_LOG_FORMAT=json
      - AWS_REGION=us-east-1
