# serve deploy serve/config.yaml
# The replicas read MLFLOW_TRACKING_URI, GBRAY_API_KEY and GBRAY_STORAGE from their node's environment, so that no
# secret stands in this file or in Ray's dashboard. cluster/ has the same application as a KubeRay RayService.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1  # Any other address needs GBRAY_API_KEY.
  port: 8000
applications:
  - name: gbray
    import_path: gbray.serving.app:build
    route_prefix: /
    # Lets uploads travel over gRPC, rather than through the object store, which may spill to disk.
    runtime_env: {env_vars: {RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH: "1073741824"}}
    deployments:
      - name: Predictions
        ray_actor_options: {num_cpus: 1}  # Add num_gpus to compute on a GPU.
        autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 16}
      - name: Explanations
        ray_actor_options: {num_cpus: 1}
        autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 1}
