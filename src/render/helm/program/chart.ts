import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Failures } from '../../../lib/errors/error.ts';
import { inTemporaryFolder } from '../../../lib/files/private.ts';
import { listFolder, readInput } from '../../../lib/files/read.ts';
import type { Repository } from '../../../lib/files/repository.ts';
import { walkFiles } from '../../../lib/files/walk.ts';
import { memo } from '../../../lib/memo.ts';
import { MAX_INPUT_BYTES, tooLarge } from '../../../lib/yaml/limits.ts';
import { parseYaml } from '../../../lib/yaml/parse.ts';
import { decodeFile } from '../../../lib/yaml/text.ts';
import { isMap, listAt, textAt, type Value } from '../../../lib/yaml/value.ts';
import type { ChartFile } from '../../stable/chart.ts';
import { ignoredBy } from './helmignore.ts';

const SUBCHART = /^charts\/(?:[^/]+\.tgz\/)?[^/]+\//;
const MAX_ARCHIVE_DEPTH = 8;

/** A chart on disk, with its packed dependencies opened in memory. */
export class Chart {
  private constructor(
    readonly directory: string,
    readonly files: readonly ChartFile[],
    private readonly archives: ReadonlyMap<string, Map<string, Buffer>>,
  ) {}

  static async load(repository: Repository, directory: string): Promise<Chart> {
    const contents = new Map<string, Buffer>();
    const archives = new Map<string, Map<string, Buffer>>();
    let size = 0;

    const add = async (path: string, content: Buffer, depth: number): Promise<void> => {
      size += content.length;
      if (size > MAX_INPUT_BYTES || depth > MAX_ARCHIVE_DEPTH) throw tooLarge('the chart');
      if (!/^charts\/[^/._][^/]*\.tgz$/.test(splitPath(path).name)) return void contents.set(path, content);
      const entries = await (await import('./archive.ts')).unpackArchive(content, path);
      archives.set(path, entries);
      for (const [name, inner] of entries) await add(`${path}/${name}`, inner, depth + 1);
    };
    const skips = ignoredBy(readInput(repository.confine(join(directory, '.helmignore')))?.toString() ?? '');
    for (const path of walkFiles(repository, directory, { recurse: true, enterLinkedFolders: true, skips })) {
      await add(path, readFileSync(join(directory, path)), 0);
    }

    const names = new Map<string, string>();
    const nameOf = (folder: string): string =>
      memo(names, folder, () => chartName(contents.get(`${folder}Chart.yaml`)));
    const files = [...contents].map(([path, content]) => {
      const { folders, name } = splitPath(path);
      return { path, name, content, charts: folders.map(nameOf) };
    });
    return new Chart(directory, files, archives);
  }

  get name(): string {
    return this.files[0]?.charts[0] ?? '';
  }

  /** The dependencies that a chart declares, or has locked. `charts` leads to it, as in `ChartFile`. */
  dependencies(charts: readonly string[] = [this.name], extension: 'yaml' | 'lock' = 'yaml'): Value[] {
    const failures = new Failures();
    const dependencies = this.files
      .filter(
        (file) =>
          [`Chart.${extension}`, `requirements.${extension}`].includes(file.name) &&
          file.charts.join('/') === charts.join('/'),
      )
      .flatMap(({ path, content }) => failures.attempt(() => dependenciesIn(decodeFile(content)), path) ?? []);
    failures.throwIfAny();
    return dependencies;
  }

  /** Makes `target` this chart with some files replaced or added. What is unchanged is linked, not copied. */
  async writeOverlay(target: string, changes: ReadonlyMap<string, Buffer | string>): Promise<void> {
    const touched = new Set<string>();
    for (const path of changes.keys()) {
      for (const { index } of path.matchAll(/\//g)) touched.add(path.slice(0, index));
    }

    const repack = async (path: string, entries: Map<string, Buffer>): Promise<Buffer> => {
      const files = new Map(entries);
      for (const name of entries.keys()) {
        const inner = `${path}/${name}`;
        const nested = touched.has(inner) ? this.archives.get(inner) : undefined;
        const content = nested ? await repack(inner, nested) : changes.get(inner);
        if (content !== undefined) files.set(name, Buffer.from(content));
      }
      return (await import('./archive.ts')).packArchive(files);
    };

    const write = async (prefix: string): Promise<void> => {
      inTemporaryFolder(() => mkdirSync(join(target, prefix)));
      const added = [...changes.keys(), ...touched].filter(
        (path) => path.startsWith(prefix) && !path.includes('/', prefix.length),
      );
      const present = listFolder(join(this.directory, prefix)).map((name) => prefix + name);
      for (const path of new Set([...present, ...added])) {
        const archive = touched.has(path) ? this.archives.get(path) : undefined;
        const content = archive ? await repack(path, archive) : changes.get(path);
        if (content !== undefined) inTemporaryFolder(() => writeFileSync(join(target, path), content));
        else if (touched.has(path)) await write(`${path}/`);
        else if (path !== '.git') inTemporaryFolder(() => symlinkSync(join(this.directory, path), join(target, path)));
      }
    };
    await write('');
  }
}

/** The folders of the charts that `path` lies in, and the rest of it. */
function splitPath(path: string): { folders: string[]; name: string } {
  const folders = [''];
  let name = path;
  for (let match = SUBCHART.exec(name); match; match = SUBCHART.exec(name)) {
    name = name.slice(match[0].length);
    folders.push(path.slice(0, path.length - name.length));
  }
  return { folders, name };
}

/** Helm reads field names without regard to case, so they are lowered here. */
function dependenciesIn(text: string): Value[] {
  const lowered = (map: Value | undefined): Value =>
    Object.fromEntries(
      Object.entries(isMap(map) ? map : {}).map(([key, value]) => [key.toUpperCase().toLowerCase(), value]),
    );
  return /dependencie|\\/i.test(text) ? listAt(lowered(parseYaml(text)[0]), 'dependencies').map(lowered) : [];
}

/** A Chart.yaml that cannot be read has no name here; Helm reports it. */
function chartName(metadata: Buffer | undefined): string {
  const read = (): string | undefined => {
    const text = decodeFile(metadata ?? Buffer.alloc(0));
    return /^name: ([a-z][\w.-]*)$/m.exec(text)?.[1] ?? textAt(parseYaml(text)[0], 'name');
  };
  return new Failures().attempt(read) ?? '';
}
