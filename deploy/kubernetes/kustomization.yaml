apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weft
resources:
  - namespace.yaml
  - rbac.yaml
  - daemonset.yaml
labels:
  - pairs:
      app.kubernetes.io/name: weft
    includeSelectors: true
images:
  # Put here the name under which you have pushed the image.
  - name: weft
    newName: localhost/weft
    newTag: latest
