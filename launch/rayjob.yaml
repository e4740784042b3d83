# A sweep on Kubernetes with KubeRay. Set the image, then: kubectl apply -f launch/rayjob.yaml
# It needs a PersistentVolumeClaim `gsp-workspace`, and for a team's MLflow server a Secret
# `gsp-mlflow` with MLFLOW_TRACKING_URI, MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.
# KubeRay must be 1.5.1 or later, for `authOptions`.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gsp-tune
spec:
  # `wait` with `workers` keeps requests pending, which is what makes the autoscaler add pods.
  entrypoint: >-
    gsp-tune sweep cora search.trials=400
    resources.gpus=0.25 resources.wait=true resources.workers=16
  # A retry runs the same command on the same volume, and so resumes.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      # The head runs the driver, and no trials.
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext:
            fsGroup: 1000
          containers:
            - name: head
              image: &image REGISTRY/gsp-tune
              env:
                - {name: GSP_TUNE_HOME, value: /workspace}
              envFrom:
                - secretRef: {name: gsp-mlflow, optional: true}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: workspace, mountPath: /workspace}
          volumes:
            - name: workspace
              persistentVolumeClaim: {claimName: gsp-workspace}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
