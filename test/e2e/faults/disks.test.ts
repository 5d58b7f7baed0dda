// A full or a read-only disk, under the state, the temporary folder and the output.

import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { effort } from '../../support/effort.js';
import { lacks, ROOT } from '../../support/tools.js';
import { nextWays, scenesUntil, WAYS } from './scene.ts';
import { canMount, PAGE, smallDisk } from './small-disk.ts';

const newScene = scenesUntil(afterAll);
const NO_MOUNTS = 'this machine allows no mount namespace';
const LARGE = { reference: 'a-long-password-'.repeat(1000) };
const shell = (script: string, argument = 'sh') => ({ through: ['sh', '-c', script, argument] });

describe.concurrent('disks', () => {
  // The plugin also writes a record of its reads.
  it.for(WAYS)('%s needs a writable state only for a new value', async (way, { skip }) => {
    skip(!canMount, NO_MOUNTS);
    const scene = newScene(way);
    using disk = await smallDisk(scene, 'state');
    scene.expectFailure(await disk.whileReadOnly(() => scene.attempt()), /error\[state\]: cannot write .*EROFS/);
    await scene.expectSuccess();
    await disk.whileReadOnly(() => scene.expectSuccess());
    await disk.withRoom(0, () => scene.expectSuccess());
    scene.grow();

    scene.expectFailure(await disk.withRoom(0, () => scene.attempt()), /error\[state\]: cannot write .*ENOSPC/);
    scene.expectFailure(await disk.whileReadOnly(() => scene.attempt()), /error\[state\]: cannot write .*EROFS/);
    await scene.expectRecovery();
  });

  it.skipIf(lacks('helm')).for(nextWays())(
    '%s names the temporary folder, whichever write to it fails',
    async (way, { skip }) => {
      skip(!canMount, NO_MOUNTS);
      const scene = newScene(way, { isChart: true });
      using disk = await smallDisk(scene, 'tmp');
      const message = /error\[system\]: cannot write to the temporary folder \S+\/tmp \((.+)\)/;
      scene.expectFailure(await disk.whileReadOnly(() => scene.attempt()), message);

      const reasons = new Set();
      for (let room = 0; ; room += effort({ quick: 2, thorough: 1 }) * PAGE) {
        const outcome = await disk.withRoom(room, () => scene.attempt());
        if (outcome.status === 0) {
          scene.expectWhole(outcome);
          break;
        }
        scene.expectFailure(outcome, message);
        reasons.add(message.exec(outcome.stderr)[1]);
      }
      // Purser's own writes, and Helm's.
      expect([...reasons]).toEqual(['ENOSPC', 'no space left on device']);
      await scene.expectRecovery();
    },
  );

  it.for(nextWays())('%s leaves no part of its output in a file on a full disk', async (way, { skip }) => {
    skip(!canMount, NO_MOUNTS);
    const scene = newScene(way, LARGE);
    using disk = await smallDisk(scene, 'out');
    const redirected = shell('exec "$@" > "$0"', join(scene.base, 'out/all.yaml'));

    scene.expectFailure(await disk.withRoom(PAGE, () => scene.attempt(redirected)), /standard output \(ENOSPC\)/);
    expect(readFileSync(join(disk.path, 'all.yaml'), 'utf8')).toBe('');
    const outcome = await scene.attempt(redirected);
    scene.expectWhole({ ...outcome, stdout: readFileSync(join(disk.path, 'all.yaml'), 'utf8') });
    await scene.expectRecovery();
  });

  it.for(nextWays())('%s says so when its output is refused', async (way) => {
    const scene = newScene(way, LARGE);
    await scene.expectSuccess();
    scene.write({ '../all.yaml': 'earlier\n' });
    const file = join(scene.base, 'all.yaml');
    const faults = {
      EFBIG: shell('ulimit -f 4; exec "$@" >> "$0"', file),
      EBADF: shell('exec "$@" 1< "$0"', file),
      EPIPE: { onStart: (child) => child.stdout.destroy() },
      ...(existsSync('/dev/full') && { ENOSPC: shell('exec "$@" > /dev/full') }),
    };
    for (const [code, fault] of Object.entries(faults)) {
      const message = new RegExp(`error\\[system\\]: cannot write to the standard output \\(${code}\\)`);
      scene.expectFailure(await scene.attempt(fault), message);
    }
    expect(readFileSync(file, 'utf8')).toBe('earlier\n');
    await scene.expectRecovery();
  });
});

it('state export keeps the previous backup when the new one cannot be written', async () => {
  const scene = newScene('render');
  await scene.expectSuccess();
  scene.write({ '../backups/all.age': 'the previous backup' });
  const [recipient] = /age1\w+/.exec(readFileSync(join(ROOT, 'test/samples/state/throwaway-key.txt'), 'utf8'));
  const file = join(scene.base, 'backups/all.age');
  const args = ['state', 'export', '-r', recipient, '-o', file];

  scene.expectFailure(await scene.attempt({ args, ...shell('ulimit -f 0; exec "$@"') }), /error\[system\].*EFBIG/);
  expect(readFileSync(file, 'utf8')).toBe('the previous backup');
  expect(readdirSync(join(scene.base, 'backups'))).toEqual(['all.age']);
});
