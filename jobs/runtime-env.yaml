# ray job submit --runtime-env jobs/runtime-env.yaml -- gbray run breast-lesions-usg.yaml data=PATH
# Run it from the repository's root. Only the study files in jobs/ are uploaded; the cluster has gbray installed.
working_dir: jobs
excludes: ["*", "!.", "!/*.yaml"]
