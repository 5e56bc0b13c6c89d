# Lets callers with a certificate record the pods of each node. See docs/clusters.md.
apiVersion: v1
kind: Namespace
metadata:
  name: ebprof
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ebprof
  namespace: ebprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ebprof
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ebprof
    spec:
      hostPID: true
      hostNetwork: true # for the node's interfaces and its name
      automountServiceAccountToken: false # it never calls the API server
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
        - key: google.com/tpu
          operator: Exists
      containers:
        - name: ebprof
          image: registry.example.com/ebprof:0.1.0 # built from packaging/Dockerfile
          args:
            - serve
            - --pod=*/*
            # Before you remove this, narrow --pod, as to my-namespace/*: a caller who names no
            # pod would load the agent into every framework on the node.
            - --read-only
            - --listen=$(NODE_IP):6009 # for IPv6, [$(NODE_IP)]:6009
            - --tls-cert=/etc/ebprof/tls.crt
            - --tls-key=/etc/ebprof/tls.key
            - --tls-ca=/etc/ebprof/ca.crt
            - --max-duration=5m
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          ports:
            - name: grpc
              containerPort: 6009
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          resources: # no CPU limit: a throttled recorder loses events
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 2Gi
          volumeMounts:
            - { name: tls, mountPath: /etc/ebprof, readOnly: true }
            - { name: pod-logs, mountPath: /var/log/pods, readOnly: true }
            - { name: container-logs, mountPath: /var/log/containers, readOnly: true }
            - { name: scratch, mountPath: /var/tmp }
      volumes:
        - name: tls
          secret:
            secretName: ebprof-tls
            defaultMode: 0400
        # Only the names in these two are read.
        - name: pod-logs
          hostPath:
            path: /var/log/pods
        - name: container-logs
          hostPath:
            path: /var/log/containers
        - name: scratch
          emptyDir: {}
