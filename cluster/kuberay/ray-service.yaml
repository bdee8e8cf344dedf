# Serves every registered champion at gbray-serve-svc:8000. Callers send the Secret's GBRAY_API_KEY as a bearer token.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: gbray
spec:
  serveConfigV2: |
    proxy_location: EveryNode
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: gbray
        import_path: gbray.serving.app:build
        route_prefix: /
        runtime_env: {env_vars: {RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH: "1073741824"}}
        deployments:
          - name: Predictions
            ray_actor_options: {num_cpus: 1, num_gpus: 0.25}
            autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 16}
          - name: Explanations
            ray_actor_options: {num_cpus: 1, num_gpus: 0.5}
            autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 1}
  rayClusterConfig:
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
        maxReplicas: 3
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
