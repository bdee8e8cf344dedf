# A shared cluster for `ray job submit`, with 0 to 8 GPU workers. docs/cluster-setup.md gives the Secret and the image.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: gbray-shared
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: head
            image: gbray:0.1.0
            envFrom: [{secretRef: {name: gbray}}]
            resources:
              requests: {cpu: "2", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
            - name: worker
              image: gbray:0.1.0
              envFrom: [{secretRef: {name: gbray}}]
              resources:
                requests: {cpu: "6", memory: 24Gi}
                limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}
