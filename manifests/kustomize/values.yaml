# The chart's values for the kustomize base. After an edit, run manifests/render.
config: {}
