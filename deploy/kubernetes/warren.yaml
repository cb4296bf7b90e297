# Three nodes on three machines. It needs the secret named warren: see docs/deploy.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warren
spec:
  replicas: 3
  serviceName: warren-nodes
  # No node is ready without a majority, so none may wait for another to be ready.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warren
    spec:
      automountServiceAccountToken: false
      # They would add variables that begin with WARREN_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: warren
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: warren
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: warren
          image: registry.invalid/warren # Replace it with the image that you have pushed.
          envFrom:
            - secretRef:
                name: warren
          env:
            - name: WARREN_JOIN
              value: warren-nodes
            - name: WARREN_BOOTSTRAP_EXPECT
              value: "3"
            - name: WARREN_ADVERTISE_ADDR
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: WARREN_METRICS_ADDR
              value: ":15692"
            - name: WARREN_LOG_FORMAT
              value: json
          ports:
            - {name: amqp, containerPort: 5672}
            - {name: http, containerPort: 15672}
            - {name: metrics, containerPort: 15692}
            - {name: cluster, containerPort: 25672}
            - {name: gossip, containerPort: 25673}
            - {name: gossip-udp, containerPort: 25673, protocol: UDP}
          # Loading a large backlog takes a while.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # The node takes its memory budget from this limit.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/warren}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
# The name by which nodes find each other, which they must do before they can be ready.
apiVersion: v1
kind: Service
metadata:
  name: warren-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: warren
  ports:
    - {name: cluster, port: 25672}
    - {name: metrics, port: 15692}
---
# The name that clients use.
apiVersion: v1
kind: Service
metadata:
  name: warren
spec:
  selector:
    app.kubernetes.io/name: warren
  ports:
    - {name: amqp, port: 5672}
    - {name: http, port: 15672}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warren
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
