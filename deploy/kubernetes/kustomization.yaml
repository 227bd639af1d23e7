apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [sidecar.yaml]

# Replace baseline.json with the output of `mcptap baseline export`. The name stays, so running taps follow it.
configMapGenerator:
  - name: mcptap-baseline
    files: [baseline.json]
    options: {disableNameSuffixHash: true}

images:
  - {name: registry.example/notes, newTag: 1.4.0}

# Runs after `images`, so deploy_version always names the image that is deployed.
replacements:
  - source:
      kind: Deployment
      name: notes
      fieldPath: spec.template.spec.containers.[name=server].image
    targets:
      - select: {kind: Deployment, name: notes}
        fieldPaths: ["spec.template.spec.initContainers.[name=mcptap].env.[name=MCPTAP_DEPLOY_VERSION].value"]
