// A small tmpfs, in a mount namespace that only a scene's own commands enter.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Scene } from './scene.ts';

const UNSHARE = ['--user', '--map-root-user', '--mount'];
export const PAGE = 4096;

/** Many containers, and every system but Linux, refuse. */
export const canMount = spawnSync('unshare', [...UNSHARE, 'mount', '-t', 'tmpfs', 'tmpfs', tmpdir()]).status === 0;

/** Puts the scene's folder `name` on a disk of its own, which goes when the result is disposed of. */
export async function smallDisk(scene: Scene, name: string) {
  const holder = spawn('unshare', [...UNSHARE, 'sh', '-c', 'echo; read _']);
  await once(holder.stdout, 'data');
  const enter = [`--target=${holder.pid}`, '--user', '--mount', '--preserve-credentials'];
  const folder = join(scene.base, name);
  const mount = (...args: string[]) => void execFileSync('nsenter', [...enter, 'mount', ...args, folder]);
  mkdirSync(folder, { recursive: true });
  mount('-t', 'tmpfs', '-o', 'size=1m', 'tmpfs');
  const root = `/proc/${holder.pid}/root`;
  // nsenter's own --wd would keep a folder of the outer namespace.
  const inApp = ['sh', '-c', 'cd "$0" && exec "$@"', join(scene.repo, 'app')];
  scene.view = { through: ['nsenter', ...enter, ...inApp], root };

  const path = join(root, folder);
  const ballast = join(path, 'ballast');
  return {
    /** The disk, as this process sees it. */
    path,
    /** Runs `action` with only so many bytes free. */
    async withRoom<T>(bytes: number, action: () => Promise<T>): Promise<T> {
      const { bavail, bsize } = statfsSync(path);
      writeFileSync(ballast, Buffer.alloc(bavail * bsize - bytes));
      return action().finally(() => rmSync(ballast));
    },
    async whileReadOnly<T>(action: () => Promise<T>): Promise<T> {
      mount('-o', 'remount,bind,ro');
      return action().finally(() => mount('-o', 'remount,bind,rw'));
    },
    [Symbol.dispose]: () => void holder.kill('SIGKILL'),
  };
}
