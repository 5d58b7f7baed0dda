// For each project that uses Purser: its account, Purser's right to act as it, and what it may read.

import { type ServiceAccount, serviceAccountOf, settingsFor } from '../../../access/projects/project.ts';
import type { Settings } from '../../../access/settings/schema.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import { storeNameOf, typeOfStore } from '../../../stores/registry.ts';
import { nameOf } from './cluster.ts';
import { grantYaml } from './grant.ts';
import { firstFew } from './notebook.ts';
import { checkReads } from './project-reads.ts';
import { accountName, accountValue, ownAccounts, rendererAccounts, type Scene } from './scene.ts';
import type { Project, Use } from './uses.ts';

/** `uses` are those that involve Purser. */
export async function checkProjects(uses: Use[], scene: Scene, operatorSettings: Settings): Promise<void> {
  const { cluster, notebook, home } = scene;
  const objects = (await notebook.attempt('the AppProjects', () => cluster.list('AppProject', home))) ?? [];
  const names = new Set([...objects.map(nameOf), ...uses.flatMap(({ project }) => project ?? [])]);
  const checks = [...names].map((name) => {
    const settings = settingsFor(operatorSettings, name);
    const project = {
      name,
      about: objects.find((object) => nameOf(object) === name) ?? `AppProject/${home}/${name}`,
      settings,
      accounts: settings.tenancy?.mode === 'projects' ? [serviceAccountOf(settings, name)] : rendererAccounts(scene),
      uses: uses.filter((use) => use.project === name),
    };
    return checkProject(project, scene);
  });
  await Promise.all(checks);
}

async function checkProject(project: Project, scene: Scene): Promise<void> {
  const { notebook } = scene;
  const { name, settings, uses } = project;
  const account = settings.tenancy?.mode === 'projects' ? project.accounts[0] : undefined;
  const hasAccount =
    account &&
    (await notebook.attempt(`the account of the project ${name}`, () => checkAccount(account, project, scene)));
  // An account shows that a project is meant to use Purser, also where all its references are in Git.
  if (uses.length === 0 && !hasAccount) return;

  if (account)
    await notebook.attempt(`that Purser may act as the project ${name}`, () => checkGrant(account, project, scene));
  await notebook.attempt(`what the project ${name} may read`, () => checkReads(project, scene));
  await notebook.attempt(`the Vault roles of the project ${name}`, () => checkLogins(project, scene));
}

/** Resolves to whether it exists. */
async function checkAccount(account: ServiceAccount, project: Project, { cluster, notebook }: Scene): Promise<boolean> {
  if (await cluster.get('ServiceAccount', account.namespace, account.name)) return true;
  if (project.uses.length === 0) return false;
  const users = firstFew(project.uses.map(({ application }) => application.name));
  const object = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { ...account } };
  notebook.note('project-account-missing', project.about, {
    message: `the ServiceAccount ${accountName(account)} does not exist, and is needed for ${users}`,
    fix: {
      text: `Create it. In Purser's chart, add projects.${project.name}.`,
      yaml: formatYaml({ ...object, automountServiceAccountToken: false }),
    },
  });
  return false;
}

async function checkGrant(account: ServiceAccount, project: Project, scene: Scene): Promise<void> {
  const access = { verb: 'create', resource: 'serviceaccounts', subresource: 'token', ...account };
  const own = ownAccounts(scene);
  const refused: string[] = [];
  for (const caller of own) if (!(await scene.cluster.allows(caller, access))) refused.push(accountName(caller));
  if (refused.length === 0) return;
  const rule = {
    apiGroups: [''],
    resources: ['serviceaccounts/token'],
    resourceNames: [account.name],
    verbs: ['create'],
  };
  scene.notebook.note('project-token-denied', project.about, {
    message: `Purser, as ${refused.join(' and as ')}, may not request a token for ${accountName(account)}`,
    fix: {
      text: `Grant that for this one account. Purser's chart does, given projects.${project.name} and ${accountValue(scene)}.`,
      yaml: grantYaml(`${account.name}-token`, account.namespace, [rule], own),
    },
  });
}

async function checkLogins({ name, settings, uses, accounts, about }: Project, scene: Scene): Promise<void> {
  const referred = uses.flatMap(({ references }) => references.map((reference) => storeNameOf(reference, settings)));
  // A source that shows no reference has them in Git, if anywhere, and they may be to any store.
  const mayReferToAny = uses.length === 0 || uses.some(({ references }) => references.length === 0);

  for (const [storeName, store] of Object.entries(settings.stores ?? {})) {
    const isReferred = referred.includes(storeName);
    if (!isReferred && !mayReferToAny) continue;
    await typeOfStore(settings, storeName)?.checkLogin?.(store, {
      storeName,
      project: name,
      account: accounts[0] as ServiceAccount,
      isPerProject: settings.tenancy?.mode === 'projects',
      isReferred,
      env: scene.env,
      hasOwnSettings: scene.hasOwnSettings,
      report: (fault, details) => scene.notebook.note(`vault-${fault}`, about, details),
      notChecked: (what, reason, next) => scene.notebook.notChecked(what, reason, next, about),
    });
  }
}
