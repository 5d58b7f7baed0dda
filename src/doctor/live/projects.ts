// For each project that uses Purser: its account, Purser's right to act as it, and what it may read.
import type { Settings } from '../../config/schema.ts';
import { type ServiceAccount, serviceAccountOf, settingsFor } from '../../tenancy/project.ts';
import { grantYaml, joinYaml, some } from './grant.ts';
import { checkReads } from './project-reads.ts';
import { accountName, ownAccounts, rendererAccounts, type Scene } from './scene.ts';
import type { Project, Use } from './uses.ts';
import { checkVaultRoles } from './vault-roles.ts';

export async function checkProjects(uses: Use[], scene: Scene, operatorSettings: Settings): Promise<void> {
  const { cluster, notebook, home } = scene;
  const checks = [...new Set(uses.flatMap(({ project }) => project ?? []))].sort().map(async (name) => {
    const settings = settingsFor(operatorSettings, name);
    const account = settings.tenancy?.mode === 'projects' ? serviceAccountOf(settings, name) : undefined;
    const object = await notebook.attempt(`the AppProject ${name}`, () => cluster.get('AppProject', home, name));
    const project = {
      name,
      about: object ?? `AppProject/${home}/${name}`,
      settings,
      accounts: account ? [account] : rendererAccounts(scene),
      uses: uses.filter((use) => use.project === name),
    };
    if (account) {
      await notebook.attempt(`the account of the project ${name}`, () => checkAccount(account, project, scene));
      await notebook.attempt(`that Purser may act as the project ${name}`, () => checkGrant(account, project, scene));
    }
    await notebook.attempt(`what the project ${name} may read`, () => checkReads(project, scene));
    await checkVaultRoles(project, scene);
  });
  await Promise.all(checks);
}

async function checkAccount(account: ServiceAccount, project: Project, { cluster, notebook }: Scene): Promise<void> {
  if (await cluster.get('ServiceAccount', account.namespace, account.name)) return;
  const users = some(project.uses.map(({ application }) => application.name));
  const object = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { ...account } };
  notebook.note('project-account-missing', project.about, {
    message: `the ServiceAccount ${accountName(account)} does not exist, and is needed for ${users}`,
    fix: {
      text: `Create it. In Purser's chart, add projects.${project.name}.`,
      yaml: joinYaml([{ ...object, automountServiceAccountToken: false }]),
    },
  });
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
    message: `Purser's account ${refused.join(' and ')} may not request a token for ${accountName(account)}`,
    fix: {
      text: `Grant that for this one account. Purser's chart does, given projects.${project.name} and the right repoServerAccount.`,
      yaml: grantYaml(`${account.name}-token`, account.namespace, [rule], own),
    },
  });
}
