# One study on a cluster of its own, which goes away afterwards. A second try resumes the study.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gbray-breast-lesions
spec:
  entrypoint: gbray run /opt/gbray/jobs/breast-lesions-usg.yaml data=s3://gbray/data/breast-lesions-usg
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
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
        replicas: 1
        minReplicas: 1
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
