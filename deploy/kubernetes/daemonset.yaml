apiVersion: v1
kind: Namespace
metadata:
  name: ctest-exporter
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ctest-exporter
  namespace: ctest-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ctest-exporter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ctest-exporter
    spec:
      # Process events exist only in the host's PID and network namespaces.
      hostPID: true
      hostNetwork: true
      # Shows it every card without claiming one. Remove this line where there are none.
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
      containers:
        - name: agent
          # Build deploy/docker/Dockerfile and push it to your own registry.
          image: registry.example.com/ctest-exporter:0.1.0
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            - name: CTEST_EXPORTER_WEB_LISTEN_ADDRESS
              value: "[$(NODE_IP)]:21873"
          ports:
            - name: metrics
              containerPort: 21873
          # Only a connection, so that it still works behind TLS or a password.
          readinessProbe:
            tcpSocket:
              port: metrics
          resources:
            # No CPU limit: a throttled agent misses short tests and spikes.
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              memory: 1Gi
          securityContext:
            # The four capabilities are not enough here: only a privileged container shares the
            # host's cgroup namespace, and so sees the RAM limits of the pods that run tests.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: state
              mountPath: /var/lib/ctest-exporter
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: state
          hostPath:
            path: /var/lib/ctest-exporter
            type: DirectoryOrCreate
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        - name: tmp
          emptyDir: {}
