# Values for the runner controller's chart gha-runner-scale-set, beside your own for GitHub.
# Push the image that the Dockerfile here builds to your registry, and name it below.
containerMode:
  type: dind
template:
  spec:
    containers:
      - name: runner
        image: stepshim-runner
        command: [sh, -c, "stepshimctl install github . && exec ./run.sh"]
