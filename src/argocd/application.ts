// Argo CD's Application and AppProject, with the fields that Purser uses.

import type { KubernetesObject } from '../access/kubernetes/objects.ts';
import { namespaced } from '../access/kubernetes/resources.ts';

export type Destination = { server?: string; name?: string; namespace?: string };

/** One source has a `revision`, and several have `revisions`. */
type Revisions = { revision?: string; revisions?: string[] };

export type Application = KubernetesObject & {
  spec?: {
    project?: string;
    destination?: Destination;
    syncPolicy?: { automated?: { enabled?: boolean; prune?: boolean; selfHeal?: boolean } | null };
  };
  /** Present from when a sync is asked for until it ends. */
  operation?: { sync?: Revisions };
  status?: {
    reconciledAt?: string;
    sync?: Revisions & { status?: string };
    history?: Revisions[];
    conditions?: { type: string; message?: string }[];
    operationState?: { phase?: string; startedAt?: string; finishedAt?: string };
    resources?: {
      group?: string;
      kind?: string;
      namespace?: string;
      name?: string;
      status?: string;
      requiresPruning?: boolean;
    }[];
  };
};

export type AppProject = KubernetesObject & { spec?: { destinations?: Destination[] } };

export const APPLICATIONS = namespaced<Application>('argoproj.io/v1alpha1', 'applications');
export const APP_PROJECTS = namespaced<AppProject>('argoproj.io/v1alpha1', 'appprojects');

export function projectOf(application: Application | undefined): string {
  return application?.spec?.project || 'default';
}

export function revisionsOf({ revision, revisions = [] }: Revisions = {}): string[] {
  return [revision ?? '', ...revisions].filter(Boolean);
}
