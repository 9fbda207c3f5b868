# `serve deploy cluster/serve.yaml` serves models on a running cluster that has jurybox on every node.
proxy_location: HeadOnly
http_options:
  # Any other address needs JURYBOX_API_KEY in the environment of Ray on the nodes. Never put it in this file.
  host: 127.0.0.1
  port: 8000
applications:
  - name: jurybox
    route_prefix: /
    import_path: actors.serve:application
    args:  # The options of `jurybox serve`: people, cache_gb, precision, compile, max_wait.
      models: [/shared/runs/train/model]
    deployments:
      - name: SubJudge
        ray_actor_options: {num_gpus: 1}  # Without GPUs: {num_cpus: 8}, or as many as a node has.
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 4
          upscale_delay_s: 10
