import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import { pathOf } from '../../access/kubernetes/resources.ts';
import { APPLICATIONS } from '../../argocd/application.ts';
import { splitName } from '../../argocd/identity.ts';
import { isMap, listAt, textAt, type ValueMap, valueAt } from '../../lib/yaml/value.ts';

export const REFRESH = 'argocd.argoproj.io/refresh';

/** The little that matters here of an Application, whose status can be large. */
export interface ApplicationView {
  namespace: string;
  name: string;
  uid: string;
  version: string;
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
  lastOperation?: { phase?: string; startedAt?: string; finishedAt?: string };
}

export function viewOf(object: ValueMap): ApplicationView {
  const metadata = (field: string): string => textAt(object, 'metadata', field) ?? '';
  const automated = valueAt(object, 'spec', 'syncPolicy', 'automated');
  const operation = valueAt(object, 'status', 'operationState');
  const sync = valueAt(object, 'status', 'sync');
  const differing = listAt(object, 'status', 'resources').filter((each) => textAt(each, 'status') === 'OutOfSync');
  return {
    namespace: metadata('namespace'),
    name: metadata('name'),
    uid: metadata('uid'),
    version: metadata('resourceVersion'),
    project: textAt(object, 'spec', 'project') || 'default',
    refresh: textAt(object, 'metadata', 'annotations', REFRESH),
    isAutomated: isMap(automated) && automated.enabled !== false,
    healsItself: valueAt(automated, 'selfHeal') === true,
    isDeleting: metadata('deletionTimestamp') !== '',
    isOperating: isMap(object.operation),
    hasComparisonError: listAt(object, 'status', 'conditions').some((each) =>
      /^(Comparison|InvalidSpec)Error$/.test(textAt(each, 'type') ?? ''),
    ),
    hasOnlyLeftovers:
      !valueAt(automated, 'prune') &&
      differing.length > 0 &&
      differing.every((each) => valueAt(each, 'requiresPruning')),
    syncStatus: textAt(sync, 'status'),
    revisions: [valueAt(sync, 'revision'), ...listAt(sync, 'revisions')].filter(Boolean).map(String),
    reconciledAt: textAt(object, 'status', 'reconciledAt'),
    lastOperation: isMap(operation)
      ? {
          phase: textAt(operation, 'phase'),
          startedAt: textAt(operation, 'startedAt'),
          finishedAt: textAt(operation, 'finishedAt'),
        }
      : undefined,
  };
}

/** `NAMESPACE/NAME` of the Application that Argo CD calls `application`. `home` is Argo CD's own namespace. */
export function applicationId(application: string, home: string): string {
  const { namespace = home, name } = splitName(application);
  return `${namespace}/${name}`;
}

export async function getApplication(client: KubernetesClient, id: string): Promise<ApplicationView | undefined> {
  // Argo CD renders a new Application before Kubernetes has checked its name.
  const [, namespace, name] = /^([a-z0-9-]+)\/([a-z0-9][a-z0-9.-]*)$/.exec(id) ?? [];
  const object = name && (await client.get(pathOf(APPLICATIONS, namespace, name)));
  return object ? viewOf(object) : undefined;
}
