# ray job submit --runtime-env jobs/runtime-env.yaml -- gbray run breast-lesions-usg.yaml data=PATH
# Run it from the repository's root. Only the study files in jobs/ are uploaded; the cluster has gbray installed.
working_dir: jobs
excludes: ["*", "!.", "!/*.yaml"]
# No secret goes here, as Ray shows a runtime env in its dashboard. The nodes have them in their own environment.
env_vars:
  RAY_JOB_STOP_WAIT_TIME_S: "30"  # Time for a stopped study to tell MLflow.
