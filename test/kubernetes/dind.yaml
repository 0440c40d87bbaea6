# A runner's pod, as the controller's chart lays one out in dind mode. It has the node's network,
# where the lab's stand-ins for GitHub and for a registry listen.
spec:
  hostNetwork: true
  initContainers:
    - name: init-dind-externals
      image: stepshim-runner
      imagePullPolicy: Never
      command: [cp, -r, /home/runner/externals/., /home/runner/tmpDir/]
      volumeMounts: [{name: dind-externals, mountPath: /home/runner/tmpDir}]
    - name: dind
      image: dind
      imagePullPolicy: Never
      restartPolicy: Always
      securityContext: {privileged: true}
      args: [dockerd, "--host=unix:///var/run/docker.sock", --group=123, --bridge=none, --iptables=false, --ip-forward=false,
        "--default-address-pool=base=10.203.0.0/16,size=24", "--registry-mirror=$(MIRROR)"]
      startupProbe: {exec: {command: [docker, load, -i, /workload.tar]}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 120}
      volumeMounts:
        - {name: work, mountPath: /home/runner/_work}
        - {name: dind-sock, mountPath: /var/run}
        - {name: dind-externals, mountPath: /home/runner/externals}
  containers:
    - name: runner
      image: stepshim-runner
      imagePullPolicy: Never
      command: [/home/runner/run.sh]
      env: [{name: DOCKER_HOST, value: "unix:///var/run/docker.sock"}]
      volumeMounts:
        - {name: work, mountPath: /home/runner/_work}
        - {name: dind-sock, mountPath: /var/run}
  volumes:
    - {name: work, emptyDir: {}}
    - {name: dind-sock, emptyDir: {}}
    - {name: dind-externals, emptyDir: {}}
