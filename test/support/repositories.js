// Git and chart repositories on loopback, for Argo CD to fetch from.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, dirname, join } from 'node:path';
import { freePort, isListening, listen, startServer } from './servers.js';
import { tool } from './tools.js';

/** As a file's content, makes it a symbolic link. */
export class Link {
  constructor(target) {
    this.target = target;
  }
}

/** `files`, moved into `folder`. */
export function under(folder, files) {
  return Object.fromEntries(Object.entries(files).map(([path, content]) => [join(folder, path), content]));
}

/** The files below `folder`, by their paths in it. */
export function filesIn(folder) {
  const paths = readdirSync(folder, { recursive: true }).filter((path) => statSync(join(folder, path)).isFile());
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(folder, path))]));
}

/** Writes files below `folder`. Anything but text and bytes is written as JSON, and `null` removes a file. */
export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    if (content === null) rmSync(path, { recursive: true });
    else if (content instanceof Link) symlinkSync(content.target, path);
    else
      writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  }
}

export async function startRepositories(folder) {
  const [repos, charts] = [join(folder, 'git'), join(folder, 'charts')];
  for (const path of [repos, charts]) mkdirSync(path, { recursive: true });
  const env = { PATH: process.env.PATH, HOME: folder };
  const run = (program, args, cwd) => execFileSync(program, args, { cwd, env, encoding: 'utf8', stdio: 'pipe' }).trim();

  const port = await freePort();
  const daemon = await startServer(
    join(run('git', ['--exec-path']), 'git-daemon'),
    ['--listen=127.0.0.1', `--port=${port}`, `--base-path=${repos}`, '--export-all'],
    { env, isReady: () => isListening(port) },
  );
  const chartServer = await listen(
    createServer((request, response) => {
      try {
        response.end(readFileSync(join(charts, basename(request.url))));
      } catch {
        response.writeHead(404).end();
      }
    }),
  );

  /** Commits files to the branch `main` of the repository `name`, which is made on first use. */
  function commit(name, files, { tag } = {}) {
    const repo = join(repos, name);
    run('git', ['init', '-q', '-b', 'main', repo]);
    writeFiles(repo, files);
    run('git', ['add', '-A', '--force'], repo);
    const author = ['-c', 'user.name=Tests', '-c', 'user.email=tests@example.com'];
    run('git', [...author, 'commit', '-q', '--allow-empty', '-m', 'Change files'], repo);
    if (tag) run('git', ['tag', tag], repo);
    return { repoURL: `git://127.0.0.1:${port}/${name}`, revision: run('git', ['rev-parse', 'HEAD'], repo) };
  }

  return {
    chartsUrl: chartServer.url,
    commit,
    /** Makes a branch that is one commit ahead of `main`. Meanwhile `HEAD` is that branch, so follow `main` by name. */
    branch(name, branch, files) {
      const repo = join(repos, name);
      run('git', ['switch', '-q', '--create', branch], repo);
      const committed = commit(name, files);
      run('git', ['switch', '-q', 'main'], repo);
      return committed;
    },
    /** Publishes a chart: a folder, or its files by their paths. Returns the repository's URL. */
    publishChart(chart) {
      const draft = join(folder, 'draft');
      rmSync(draft, { recursive: true, force: true });
      if (typeof chart !== 'string') writeFiles(draft, chart);
      run(tool('helm'), ['package', typeof chart === 'string' ? chart : draft, '--destination', charts]);
      run(tool('helm'), ['repo', 'index', charts]);
      return chartServer.url;
    },
    stop: () => Promise.all([daemon.stop(), chartServer.stop()]),
  };
}
