fission:
  # dynamic: Fission v1.27 with tenancy.mode=dynamic. external: a Fission that finds new namespaces some other way.
  tenancy: dynamic
  refuseFunctionStatus: true

rbac:
  # Confine the console's writes to tenant namespaces with a ValidatingAdmissionPolicy (Kubernetes 1.30 or later).
  admissionPolicy: true
