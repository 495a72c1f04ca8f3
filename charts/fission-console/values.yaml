# docs/kubernetes.md explains these values.

image:
  # No image is published: build the Dockerfile and push it to your own registry.
  repository: fission-console
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Such as [{name: registry}]. Functions' pods get the agent from this image, so each tenant's namespace gets a copy:
  # use credentials that can only pull.
  pullSecrets: []

# More than one needs both `database` and `objectStore`.
replicas: 1

# The base of the URLs that the server hands out. Default: made from `ingress.host` or `httpRoute.host`.
publicUrl: ""
# Gives each function a host name under this domain, which may not share a registrable domain with the API's host.
functionDomain: ""
# The addresses of the ingress controller's or gateway's pods, such as 10.42.0.0/16. Their X-Forwarded-* are believed.
trustedProxies: []
# Serve a host without TLS, although whoever is on the network between can then read tokens.
allowPlainHttp: false

# At least one way to log in is required.
auth:
  # Anyone who can reach the server can make a tenant by inventing a login.
  demoLogins: false
  jwksUrl: ""
  # A public key in PEM.
  jwtPublicKey: ""
  # Both are required with jwksUrl or jwtPublicKey.
  jwtIssuer: ""
  jwtAudience: ""
  # By stand: prod, dev, test.
  deckUrls: {}
  # Each of these waives one check; docs/authentication.md names its risk.
  allowAnyIssuer: false
  allowAnyAudience: false
  allowHttpCheckers: false
  allowLowerStands: false

# The operator's token, without which there is no /v1/admin: docs/operators.md.
adminToken:
  # A Secret that holds it.
  secret: ""
  key: token

fission:
  namespace: fission
  # dynamic: Fission v1.27 with tenancy.mode=dynamic. external: a Fission that finds new namespaces some other way.
  tenancy: dynamic
  # A Secret in this release's namespace whose key `secret` signs calls to Fission.
  # Default: fission-internal-auth; with external tenancy, none.
  signingSecret: ""
  # Work with no such Secret, although tenants can then read and delete each other's code in Fission's storage.
  allowUnsigned: false
  # Work with Fission's archive pruner on, although it deletes the code of namespaces that it did not know at its start.
  allowArchivePruner: false
  # Do not report a router outside the cluster as a fault, although it checks no token.
  allowPublicRouter: false
  # Default: the Services in Fission's namespace.
  routerUrl: ""
  storageUrl: ""
  # The Host that our HTTPTriggers answer to on Fission's public port. Default: random, kept across upgrades.
  triggerHost: ""
  # Works around a fault of Fission v1.27.0 that makes each call leak a pod. Needs Kubernetes 1.30 or later.
  refuseFunctionStatus: true

functions:
  # Images in place of Fission's stock ones, by language: python, nodejs, go, php, ruby.
  images: {}
  builderImages: {}
  # Such as gvisor.
  runtimeClassName: ""
  # Private addresses that functions and builds may reach, such as 10.1.2.3:5432 or 10.1.2.0/24.
  egress: []
  # Variables for builds, such as PIP_INDEX_URL, NPM_CONFIG_REGISTRY or GOPROXY. Tenants can read them, except for a
  # password in a URL.
  builderEnv: {}
  # Certificate authorities, in PEM, that builds trust beside the usual ones.
  builderCa: ""

# Functions as container images: docs/images.md.
registry:
  # What they are built on, with {runtime} for the language. With this alone, tenants can download their images.
  runtimeImage: ""
  # Where they are pushed, such as registry.example.com/functions. It needs `objectStore`. Functions' pods pull with
  # `image.pullSecrets`.
  url: ""
  # A Secret of the type kubernetes.io/dockerconfigjson that can pull the first, and push and delete in the second.
  secret: ""
  # Certificate authorities, in PEM, that may have signed the registries' certificates, beside the usual ones.
  ca: ""
  # Hosts to reach in plain HTTP, although whoever is on the network between can then read logins and change images.
  insecure: []
  # For a new function that names none: package or image.
  defaultPackaging: package
  # Default: a pinned release of osscontainertools/kaniko.
  kanikoImage: ""

# PostgreSQL in place of SQLite.
database:
  # A Secret that holds postgres://USER:PASSWORD@HOST/DATABASE.
  secret: ""
  key: url
  # Certificate authorities, in PEM, that may have signed its certificate, beside the usual ones.
  ca: ""
  # Do not verify it, although whoever is on the network between can then read and change all records.
  allowUnverified: false

# S3 in place of a folder.
objectStore:
  # s3://BUCKET or s3://BUCKET/PREFIX
  url: ""
  # Such as https://s3.example.com.
  endpoint: ""
  region: ""
  # A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secret: ""
  # Certificate authorities, in PEM, that may have signed its certificate, beside the usual ones.
  ca: ""

# The volume for SQLite and the folder. There is none when both `database` and `objectStore` are set.
persistence:
  size: 10Gi
  # Default: the cluster's default class.
  storageClass: ""
  existingClaim: ""
  # Set once, to give up the volume after its records have been restored into PostgreSQL and S3.
  recordsMoved: false

# Any other setting, by its variable: {QUOTA_FUNCTIONS: 50, CONSOLE_POOL_SIZE: 2}.
settings: {}

service:
  type: ClusterIP
  port: 80

ingress:
  # Setting a host makes the Ingress.
  host: ""
  className: ""
  # The certificates for `host`, and for *.functionDomain.
  tlsSecret: ""
  functionTlsSecret: ""
  # For ingress-nginx; give another controller the same limits.
  annotations:
    # A call's body of 32 MB, or an upload of 32 MB with its form.
    nginx.ingress.kubernetes.io/proxy-body-size: 33m
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    # The longest call (15 minutes) or build (10, and 10 for its builder to start), plus a margin.
    nginx.ingress.kubernetes.io/proxy-read-timeout: "1260"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "1260"

# For the Gateway API, v1.2 or later. Certificates belong to the Gateway's listeners.
httpRoute:
  # Setting a host makes the HTTPRoute.
  host: ""
  # The HTTPS listeners for `host` and *.functionDomain: [{name: public, namespace: gateways, sectionName: https}].
  parentRefs: []
  annotations: {}

# Each `…From` is a list of NetworkPolicy peers.
networkPolicy:
  enabled: true
  # Install although the network plugin enforces no NetworkPolicy, so that tenants can call each other's pods.
  allowUnenforced: false
  # Functions reach port 53 only in this namespace and at these addresses.
  dnsNamespace: kube-system
  # Default: the name servers of the server's own pod.
  dnsAddresses: []
  # Who may reach the API. Empty: anyone.
  apiFrom: []
  # Who may read our metrics and Fission's. Empty: any pod outside tenants' namespaces.
  metricsFrom: []
  # Who may reach Fission's router beside Fission and this server. They can call any tenant's functions.
  routerFrom: []

monitoring:
  # For the Prometheus Operator.
  serviceMonitor: false
  alertRules: false
  # Those by which it finds the two, such as {release: prometheus}.
  labels: {}
  # A ConfigMap with the label grafana_dashboard, which Grafana's sidecar loads.
  dashboard: false

rbac:
  # Confine the server's writes to tenants' namespaces. Needs Kubernetes 1.30 or later.
  admissionPolicy: true

# Seconds that a stopping replica gets to finish its calls: the longest timeout, plus a margin.
terminationGracePeriodSeconds: 930

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
