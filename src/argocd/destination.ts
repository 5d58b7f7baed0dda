import type { KubernetesClient } from '../access/kubernetes/client.ts';
import type { Cluster, Clusters } from '../access/projects/clusters.ts';
import { argoCdNamespace } from '../access/projects/project.ts';
import type { Settings } from '../access/settings/schema.ts';
import { PurserError } from '../lib/errors/error.ts';
import { APP_PROJECTS, APPLICATIONS, type Application, projectOf } from './application.ts';
import type { ApplicationIdentity } from './identity.ts';
import { splitName } from './identity.ts';

/**
 * Argo CD does not tell a renderer where the application goes. The Application says so if it exists in this project;
 * else the option `cluster`; else the AppProject, if it allows one cluster. A person's destination is the current cluster.
 */
export async function findDestination(
  clusters: Clusters,
  application: ApplicationIdentity,
  option: string | undefined,
  settings: Settings,
): Promise<Cluster> {
  const project = application.project ?? 'default';
  if (application.cluster) return clusters.find(application.cluster, project);
  if (application.caller === 'person') return option ? clusters.find(option, project) : clusters.management();

  const { client } = clusters.management();
  const stored = await readApplication(client, application, settings);
  const named = stored?.spec?.destination?.server || stored?.spec?.destination?.name || option;
  if (named) return clusters.find(named, project);

  // Argo CD allows a cluster if either its server or its name matches, so both must lead to the same one.
  const destinations = (await client.read(APP_PROJECTS, argoCdNamespace(settings), project))?.spec?.destinations ?? [];
  const patterns = [...new Set(destinations.flatMap(({ server, name }) => [server ?? '', name ?? '']).filter(Boolean))];
  const isPlain = patterns.every((pattern) => !/[*?[{!]/.test(pattern));
  const found = await Promise.allSettled(isPlain ? patterns.map((pattern) => clusters.find(pattern, project)) : []);
  const [first] = found;
  if (first?.status === 'rejected' && found.length === 1) throw first.reason;
  if (first?.status === 'fulfilled' && found.every((each) => each.status === 'fulfilled' && each.value === first.value))
    return first.value;
  throw new PurserError(
    'destination',
    `the destination cluster is not known: the project ${project} has no such Application yet, and does not name exactly one cluster`,
    'Set the option `cluster` to its name or URL, or create the Application with kubectl, which does not render it first.',
  );
}

/** The Application of this name, if there is one in this project. */
export async function readApplication(
  client: KubernetesClient,
  application: Pick<ApplicationIdentity, 'name' | 'project'>,
  settings: Settings,
): Promise<Application | undefined> {
  const { namespace = argoCdNamespace(settings), name } = splitName(application.name ?? '');
  if (!/^[a-z0-9][a-z0-9.-]*$/.test(name) || !/^[a-z0-9-]+$/.test(namespace)) return undefined;
  const stored = await client.read(APPLICATIONS, namespace, name);
  const project = projectOf(stored);
  return project === (application.project ?? project) ? stored : undefined;
}
