// Whether a project may read what its applications refer to, and the Secrets whose live values it must adopt.

import { isManagementCluster, isNamed } from '../../../access/projects/clusters.ts';
import { isProtectedSecret } from '../../../access/projects/policy.ts';
import { memo } from '../../../lib/memo.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import type { Severity } from '../catalog.ts';
import { grantYaml } from './grant.ts';
import { type Need, needsOf } from './needs.ts';
import { firstFew } from './notebook.ts';
import { accountName, accountValue, rendererAccounts, type Scene } from './scene.ts';
import type { Project } from './uses.ts';

export async function checkReads(project: Project, scene: Scene): Promise<void> {
  const needs = project.uses.flatMap((use) => needsOf(use, project.settings, scene.home));
  const isHere = ({ cluster }: Need): boolean => cluster === undefined || isManagementCluster(cluster);
  const isRefused = ({ kind, namespace, name }: Need): boolean =>
    kind === 'Secret' && isProtectedSecret(project.settings, namespace, name ?? '');

  for (const [cluster, group] of groupBy(
    needs.filter((need) => !isHere(need)),
    (need) => need.cluster as string,
  )) {
    reportOtherCluster(cluster, group, project, scene);
  }
  reportProtected(
    needs.filter((need) => isRefused(need) && need.name !== undefined && need.purpose !== 'possible adoption'),
    project,
    scene,
  );

  const denied: Need[] = [];
  for (const need of needs.filter((each) => isHere(each) && !isRefused(each))) {
    if (!(await mayRead(need, project, scene))) denied.push(need);
  }
  for (const [namespace, group] of groupBy(denied, (need) => need.namespace)) {
    reportDenied(namespace, group, project, scene);
  }
  const seekers = needs.filter(({ isAtDestination }) => isAtDestination);
  for (const [namespace, group] of groupBy(seekers, ({ use }) => use.application.namespace ?? scene.home)) {
    await checkFindsDestination(namespace, group, project, scene);
  }
}

async function mayRead({ kind, namespace, name }: Need, { accounts }: Project, { cluster }: Scene): Promise<boolean> {
  const all = { verb: 'get', resource: resourceOf(kind), namespace };
  for (const account of accounts) {
    // The wider question comes first, since its answer serves every other name too.
    if (!(await cluster.allows(account, all)) && !(name && (await cluster.allows(account, { ...all, name }))))
      return false;
  }
  return true;
}

function reportDenied(namespace: string, needs: Need[], project: Project, { notebook }: Scene): void {
  const what = needs.map(({ kind, name, purpose }) =>
    purpose === 'reference' ? `the ${kind} ${name}` : 'the Secrets whose live values it must adopt',
  );
  const rules = [...groupBy(needs, ({ kind }) => kind)].map(([kind, group]) => {
    const names = group.every(({ purpose }) => purpose === 'reference') && group.flatMap(({ name }) => name ?? []);
    const limit = names && { resourceNames: [...new Set(names)] };
    return { apiGroups: [''], resources: [resourceOf(kind)], ...limit, verbs: ['get', 'list', 'watch'] };
  });
  const inChart = rules.map(({ resources, resourceNames }) =>
    resourceNames
      ? `{ namespace: ${namespace}, resources: [${resources}], names: [${resourceNames.join(', ')}] } to projects.${project.name}.reads`
      : `${namespace} to projects.${project.name}.namespaces`,
  );
  notebook.note('project-cannot-read', project.about, {
    message: `${project.accounts.map(accountName).join(' or ')} may not read ${firstFew(what)} in the namespace ${namespace}, for ${usersOf(needs)}`,
    severity: severityOf(needs),
    fix: {
      text: `If the project is meant to read that, grant it. In Purser's chart, add ${inChart.join(', and ')}.`,
      yaml: grantYaml(`purser-${project.name}-reads`, namespace, rules, project.accounts),
    },
  });
}

function reportProtected(needs: Need[], project: Project, { notebook }: Scene): void {
  if (needs.length === 0) return;
  const names = [...new Set(needs.map(({ namespace, name }) => `${namespace}/${name}`))];
  const allowSecrets = [...(project.settings.tenancy?.allowSecrets ?? []), ...names];
  notebook.note('project-cannot-read', project.about, {
    message: `Purser refuses the Secret ${firstFew(names)}, which is among Argo CD's or its own, for ${usersOf(needs)}`,
    fix: {
      text: "Move it to another namespace, or allow it in the settings (in Purser's chart, under `settings`).",
      yaml: formatYaml({ projects: { [project.name]: { tenancy: { allowSecrets } } } }),
    },
  });
}

function reportOtherCluster(
  cluster: string,
  needs: Need[],
  { name, about, settings }: Project,
  { notebook }: Scene,
): void {
  if (settings.argocd?.useClusterSecrets || settings.clusters?.some((entry) => isNamed(entry, cluster))) {
    const next = `Make sure that its account and rights exist there too: Purser's chart makes them with destination.enabled.`;
    notebook.notChecked(`what the project ${name} may read in ${cluster}`, 'that is another cluster', next, about);
    return;
  }
  const entry = { [cluster.includes('://') ? 'server' : 'name']: cluster, kubeconfig: '/etc/purser-files/KUBECONFIG' };
  notebook.note('project-cannot-read', about, {
    message: `Purser has no access to the cluster ${cluster}, for ${usersOf(needs)}`,
    severity: severityOf(needs),
    fix: {
      text: "List it in the settings (in Purser's chart, settings.clusters), or set argocd.useClusterSecrets.",
      yaml: formatYaml({ clusters: [entry] }),
    },
  });
}

async function checkFindsDestination(namespace: string, needs: Need[], project: Project, scene: Scene): Promise<void> {
  const access = { verb: 'get', group: 'argoproj.io', resource: 'applications', namespace };
  for (const account of rendererAccounts(scene)) {
    if (await scene.cluster.allows(account, access)) continue;
    const rule = { apiGroups: [access.group], resources: ['applications', 'appprojects'], verbs: ['get'] };
    const value = namespace === scene.home ? accountValue(scene) : 'applicationsInAnyNamespace: true';
    scene.notebook.note('project-cannot-read', project.about, {
      message: `Purser's account ${accountName(account)} may not read Applications in ${namespace}, to find the destination of ${usersOf(needs)}`,
      severity: severityOf(needs),
      fix: {
        text: `Grant that. Purser's chart does, given ${value}.`,
        yaml: grantYaml('purser-destinations', namespace, [rule], [account]),
      },
    });
  }
}

function resourceOf(kind: string): string {
  return `${kind.toLowerCase()}s`;
}

function usersOf(needs: Need[]): string {
  return firstFew(needs.map(({ use }) => use.application.name));
}

function severityOf(needs: Need[]): Severity {
  return needs.every(({ purpose }) => purpose === 'possible adoption') ? 'warning' : 'error';
}

function groupBy(needs: Need[], keyOf: (need: Need) => string): Map<string, Need[]> {
  const groups = new Map<string, Need[]>();
  for (const need of needs) memo(groups, keyOf(need), () => []).push(need);
  return groups;
}
