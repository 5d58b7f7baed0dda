import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import type { ObjectMeta } from '../../access/kubernetes/objects.ts';
import { APPLICATIONS, type Application, projectOf, revisionsOf } from '../../argocd/application.ts';
import { splitName } from '../../argocd/identity.ts';

export const REFRESH_ANNOTATION = 'argocd.argoproj.io/refresh';

/** What rotation needs to know of an Application. `watch` keeps thousands, and a whole status can be large. */
export interface ApplicationSummary {
  metadata: Pick<ObjectMeta, 'namespace' | 'name' | 'uid' | 'resourceVersion'>;
  project: string;
  /** The refresh that has been requested and has not finished. */
  refresh?: string;
  isAutomated: boolean;
  healsItself: boolean;
  isDeleting: boolean;
  isOperating: boolean;
  hasComparisonError: boolean;
  /** Nothing but objects that a sync would not remove keeps it out of sync. */
  hasOnlyLeftovers: boolean;
  syncStatus?: string;
  revisions: string[];
  reconciledAt?: string;
  lastOperation?: NonNullable<Application['status']>['operationState'];
}

export function summaryOf(application: Application): ApplicationSummary {
  const { metadata = {}, spec, operation, status = {} } = application;
  const { namespace, name, uid, resourceVersion } = metadata;
  const automated = spec?.syncPolicy?.automated;
  const last = status.operationState;
  const differing = status.resources?.filter((each) => each.status === 'OutOfSync') ?? [];
  return {
    metadata: { namespace, name, uid, resourceVersion },
    project: projectOf(application),
    refresh: metadata.annotations?.[REFRESH_ANNOTATION],
    isAutomated: Boolean(automated) && automated?.enabled !== false,
    healsItself: automated?.selfHeal === true,
    isDeleting: Boolean(metadata.deletionTimestamp),
    isOperating: Boolean(operation),
    hasComparisonError: status.conditions?.some(({ type }) => /^(Comparison|InvalidSpec)Error$/.test(type)) ?? false,
    hasOnlyLeftovers: !automated?.prune && differing.length > 0 && differing.every((each) => each.requiresPruning),
    syncStatus: status.sync?.status,
    revisions: revisionsOf(status.sync),
    reconciledAt: status.reconciledAt,
    lastOperation: last && { phase: last.phase, startedAt: last.startedAt, finishedAt: last.finishedAt },
  };
}

/** `NAMESPACE/NAME` of the Application that Argo CD calls `application`. `home` is Argo CD's own namespace. */
export function applicationId(application: string, home: string): string {
  const { namespace = home, name } = splitName(application);
  return `${namespace}/${name}`;
}

export async function readApplication(client: KubernetesClient, id: string): Promise<ApplicationSummary | undefined> {
  // Argo CD renders a new Application before Kubernetes has checked its name.
  const [, namespace, name] = /^([a-z0-9-]+)\/([a-z0-9][a-z0-9.-]*)$/.exec(id) ?? [];
  const application = name && (await client.read(APPLICATIONS, namespace, name));
  return application ? summaryOf(application) : undefined;
}
