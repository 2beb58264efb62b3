# docs/scaling.md says what to set first.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: erc-stream
spec:
  selector:
    matchLabels: {app: erc-stream}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app: erc-stream}
    spec:
      terminationGracePeriodSeconds: 960
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: node
          image: erc-stream:0.4.0
          ports: [{name: http, containerPort: 8765}]
          env:
            - {name: ERC_MQTT, value: "mqtt://erc-broker:1883"}
            - {name: ERC_CLUSTER, value: main}
            - {name: ERC_MAX_CALLS, value: "50"}
            - {name: ERC_DRAIN_SECONDS, value: "900"}
          envFrom: [{secretRef: {name: erc-stream}}]
          resources:
            requests: {cpu: "2", memory: 1536Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # A full or draining node is not ready, but it is alive.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 1
          livenessProbe:
            tcpSocket: {port: http}
            initialDelaySeconds: 20
---
apiVersion: v1
kind: Service
metadata:
  name: erc-stream
spec:
  selector: {app: erc-stream}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: erc-stream
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: erc-stream}
  minReplicas: 2
  maxReplicas: 100
  metrics:
    - type: Pods
      pods:
        metric: {name: erc_calls}
        target: {type: AverageValue, averageValue: "35"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{type: Percent, value: 10, periodSeconds: 300}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: erc-stream
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: erc-stream}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: erc-broker
spec:
  selector:
    matchLabels: {app: erc-broker}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: erc-broker}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsUser: 1883, runAsNonRoot: true}
      containers:
        - name: mosquitto
          image: eclipse-mosquitto:2
          command: [mosquitto, -c, /mosquitto-no-auth.conf]
          ports: [{name: mqtt, containerPort: 1883}]
          resources:
            requests: {cpu: 500m, memory: 128Mi}
          readinessProbe:
            tcpSocket: {port: mqtt}
---
apiVersion: v1
kind: Service
metadata:
  name: erc-broker
spec:
  selector: {app: erc-broker}
  ports: [{name: mqtt, port: 1883}]
---
# The broker asks for no password, so only the nodes may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: erc-broker
spec:
  podSelector:
    matchLabels: {app: erc-broker}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: erc-stream}
