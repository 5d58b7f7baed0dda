import { existsSync, readFileSync } from 'node:fs';
import { isAbsolute, join, resolve } from 'node:path';
import { checkRemote, isUnder } from '../../../access/projects/policy.ts';
import type { ChartRepository } from '../../../access/settings/schema.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { readSettingFile } from '../../../lib/files/read.ts';
import { Repository } from '../../../lib/files/repository.ts';
import { type Scratch, writeWithFolders } from '../../../lib/files/scratch.ts';
import { walkFiles } from '../../../lib/files/walk.ts';
import { dropLoginsIn } from '../../../lib/mask.ts';
import { encodeBase64 } from '../../../lib/yaml/text.ts';
import { textAt } from '../../../lib/yaml/value.ts';
import type { RenderContext } from '../../context.ts';
import type { ArgoCdHelm } from '../../source.ts';
import { Chart } from './chart.ts';
import { runHelm } from './template.ts';

/** The chart in the repository's folder, with its dependencies. Missing ones are built in a copy, so the checkout is never changed. */
export async function loadChart(
  repository: Repository,
  context: RenderContext,
  scratch: Scratch,
  argoCd?: ArgoCdHelm,
): Promise<Chart> {
  const chart = await Chart.load(repository, repository.directory);
  const present = new Set(chart.files.map(({ charts }) => charts[1]));
  const wanted = chart.dependencies();
  if (wanted.every((dependency) => present.has(textAt(dependency, 'name')))) return chart;

  const locked = chart.dependencies([chart.name], 'lock');
  const urls = [...new Set([...wanted, ...locked].map((dependency) => textAt(dependency, 'repository') ?? ''))].filter(
    Boolean,
  );
  const local = urls.filter((url) => url.startsWith('file://')).map((url) => url.slice('file://'.length));
  const remote = urls.filter((url) => !url.startsWith('file://')).map((url) => accessTo(url, context, argoCd));

  // The copies keep their full paths, so that `file://../common` and the digest in Chart.lock still hold.
  const mirror = scratch.newPath('dependencies');
  for (const path of ['.', ...local]) {
    const folder = resolve(chart.directory, path);
    const real = repository.confineFolder(folder);
    if (isAbsolute(path) && !repository.isGuess) throw absolutePath(path);
    const scope = repository.isGuess ? new Repository(path === '.' ? repository.root : real, real) : repository;
    for (const name of walkFiles(scope, real, { recurse: true, enterLinkedFolders: true })) {
      writeWithFolders(join(mirror, folder, name), readFileSync(join(real, name)));
    }
  }

  const copy = join(mirror, chart.directory);
  const { ok, stdout, stderr } = await runHelm(
    ['dependency', 'build', ...credentialFlags(remote, scratch, argoCd?.passCredentials), copy],
    context,
    scratch,
    argoCd,
  );
  if (ok) return Chart.load(new Repository(mirror, copy), copy);
  // Helm reports a repository that it cannot read on stdout, and then fails for the lack of its index.
  const unread = stdout.toString().match(/Unable to get an update from .*\n.*/g);
  const reason = (unread?.join('\n') ?? stderr)
    .trim()
    .replace(/^Error: /, '')
    .replaceAll(mirror, '');
  const message = `Helm cannot build the chart's dependencies: ${dropLoginsIn(reason)}`;
  throw new PurserError(
    'program',
    message,
    `Check Chart.yaml and Chart.lock. Credentials ${argoCd ? 'come from the repositories of Argo CD that the project may use' : 'go under helm.repositories in the settings'}.`,
  );
}

type Access = ArgoCdHelm['repositories'][number];

/** The operator's entry for a repository, or for a native source else Argo CD's. One that has none gets no credentials. */
function accessTo(url: string, { settings }: RenderContext, argoCd: ArgoCdHelm | undefined): Access {
  const alias = /^(?:@|alias:)(.+)/.exec(url)?.[1];
  const longestFirst = (entries: readonly Access[] = []): Access[] =>
    entries.toSorted((a, b) => b.url.length - a.url.length);
  // Argo CD takes a repository by its whole URL, and a registry or a template of credentials by its start.
  const isArgoCds = (each: Access): boolean =>
    each.url === url || ((each.isTemplate || each.url.startsWith('oci://')) && isUnder(each.url, url));
  const entry =
    longestFirst(settings.helm?.repositories).find((each) => (alias ? each.name === alias : isUnder(each.url, url))) ??
    longestFirst(argoCd?.repositories).find((each) => (alias ? each.name === alias : isArgoCds(each)));
  if (alias && !entry)
    throw new PurserError('settings', `no chart repository is named ${alias}`, 'Add it under helm.repositories.');
  if (!entry && !argoCd) checkRemote(settings, url);
  const access = entry && alias ? entry : { ...entry, url, name: undefined };
  const authority = argoCd && URL.canParse(access.url) && join(argoCd.caFolder, new URL(access.url).hostname);
  return authority && existsSync(authority) ? { caFile: authority, ...access } : access;
}

/** Credentials reach Helm through files, never through its command line. */
function credentialFlags(entries: Access[], scratch: Scratch, passCredentials = false): string[] {
  const passwordOf = ({ password, passwordFile }: ChartRepository): string | undefined =>
    passwordFile ? readSettingFile(passwordFile, 'helm.repositories').toString().trim() : password;
  const registries = entries.filter(({ url }) => url.startsWith('oci://'));
  checkOneLoginPerHost(registries);
  const repositories = entries
    .filter((entry) => !registries.includes(entry))
    .map((entry, index) => ({
      name: entry.name ?? `purser-${index}`,
      url: entry.url,
      username: entry.username,
      password: passwordOf(entry),
      caFile: entry.caFile,
      certFile: entry.cert && scratch.write('cert.pem', entry.cert),
      keyFile: entry.key && scratch.write('key.pem', entry.key),
      insecure_skip_tls_verify: entry.insecure,
      pass_credentials_all: passCredentials,
    }));
  const auths = registries
    .filter(({ username }) => username)
    .map((entry) => [hostOf(entry), { auth: encodeBase64(`${entry.username}:${passwordOf(entry) ?? ''}`) }]);
  const authorities = registries.flatMap(({ caFile }) =>
    caFile ? [readSettingFile(caFile, 'helm.repositories')] : [],
  );

  return [
    `--repository-config=${scratch.write('repositories.yaml', JSON.stringify({ repositories }))}`,
    `--registry-config=${scratch.write('registries.json', JSON.stringify({ auths: Object.fromEntries(auths) }))}`,
    ...(registries.some(({ plainHttp }) => plainHttp) ? ['--plain-http'] : []),
    ...(registries.some(({ insecure }) => insecure) ? ['--insecure-skip-tls-verify'] : []),
    ...(authorities.length > 0 ? [`--ca-file=${scratch.write('ca.pem', authorities.join('\n'))}`] : []),
  ];
}

function hostOf({ url }: ChartRepository): string {
  return url.split('/')[2]?.toLowerCase() ?? '';
}

/** Helm keeps one login for a whole registry, and would use it for paths that it was not given for. */
function checkOneLoginPerHost(registries: ChartRepository[]): void {
  const clash = registries.find((one) =>
    registries.some((other) => hostOf(one) === hostOf(other) && one.username !== other.username),
  );
  if (!clash) return;
  const message = `the chart's dependencies on ${hostOf(clash)} need different logins, or some need none`;
  throw new PurserError('settings', message, 'List them all under helm.repositories with one login, or vendor some.');
}

function absolutePath(path: string): PurserError {
  return new PurserError(
    'outside-repository',
    `the dependency file://${path} has an absolute path`,
    'Make it relative to the chart.',
  );
}
