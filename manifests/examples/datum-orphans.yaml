# Reports Datum's Instances and WorkloadDeployments whose Project is gone, and Instances whose
# WorkloadDeployment is gone. It deletes nothing until `action` says `delete`.
version: 1
resources:
  - group: compute.datumapis.com
    kind: WorkloadDeployment
    orphans:
      action: report
      parents:
        - &project
          group: resourcemanager.miloapis.com
          kind: Project
          label: meta.datumapis.com/upstream-cluster-name
          pattern: '^cluster-(?:.*_)?(.+)$'
          kubeconfig: /etc/churnguard/projects
  - group: compute.datumapis.com
    kind: Instance
    orphans:
      action: report
      parents:
        - *project
        - group: compute.datumapis.com
          kind: WorkloadDeployment
          label: compute.datumapis.com/workload-deployment-name
