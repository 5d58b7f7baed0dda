import type { Settings } from '../config/schema.ts';
import { PurserError } from '../errors/error.ts';
import { APP_PROJECTS, APPLICATIONS, pathOf, type Resource } from '../kubernetes/resources.ts';
import { listAt, textAt, type Value, type ValueMap, valueAt } from '../yaml/value.ts';
import { type Application, splitName } from './application.ts';
import type { Cluster, Clusters } from './clusters.ts';
import { argoCdNamespace } from './project.ts';

/**
 * Argo CD does not tell a renderer where the application goes. The Application says so if it exists in this project;
 * else the option `cluster`; else the AppProject, if it allows one cluster. A person's destination is the current cluster.
 */
export async function findDestination(
  clusters: Clusters,
  application: Application,
  option: string | undefined,
  settings: Settings,
): Promise<Cluster> {
  const project = application.project ?? 'default';
  if (application.caller === 'person') return option ? clusters.find(option, project) : clusters.management();

  const home = argoCdNamespace(settings);
  const read = (resource: Resource, namespace: string, name: string): Promise<ValueMap | undefined> =>
    clusters.management().client.get(pathOf(resource, namespace, name));

  const { namespace = home, name } = splitName(application.name ?? '');
  const stored =
    /^[a-z0-9][a-z0-9.-]*$/.test(name) && /^[a-z0-9-]+$/.test(namespace)
      ? await read(APPLICATIONS, namespace, name)
      : undefined;
  const isThisOne =
    stored && (application.project === undefined || (textAt(stored, 'spec', 'project') || 'default') === project);
  const named = (isThisOne && clusterOf(valueAt(stored, 'spec', 'destination'))) || option;
  if (named) return clusters.find(named, project);

  const allowed = new Set(listAt(await read(APP_PROJECTS, home, project), 'spec', 'destinations').map(clusterOf));
  const [only] = allowed;
  if (allowed.size === 1 && only && !/[*?[{!]/.test(only)) return clusters.find(only, project);
  throw new PurserError(
    'destination',
    `the destination cluster is not known: the project ${project} has no such Application yet, and does not name exactly one cluster`,
    'Set the option `cluster` to its name or URL, or create the Application with kubectl, which does not render it first.',
  );
}

function clusterOf(destination: Value | undefined): string | undefined {
  return textAt(destination, 'server') || textAt(destination, 'name');
}
