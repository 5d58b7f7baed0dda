import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { DirectoryState } from '../../access/state/directory.ts';
import type { Reference } from '../../syntax/references/reference.ts';
import { RenderContext } from '../context.ts';
import { loadRecord } from './record.ts';
import { recordReads } from './recorder.ts';

const REFERENCE = { syntax: 'vals', path: 'kv/shop', parameters: {}, key: [] } as unknown as Reference;

/** What a new installation records of one and the same render. */
async function recordedRead(env: Record<string, string>) {
  const directory = mkdtempSync(join(tmpdir(), 'purser-reads-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const application = { project: 'red', name: 'shop', caller: 'argocd', options: {} } as const;
  const secrets = [{ store: 'vault', reference: REFERENCE, answer: { content: 'hunter2', isSecret: true } }];
  const context = RenderContext.open({ state: { directory } }, application, env);
  await recordReads(context, { secrets, lookups: [] }, { manifests: [], ledger: undefined });
  const { record } = await loadRecord(new DirectoryState(directory), { project: 'red', application: 'shop' });
  return record.reads['ref+vault://kv/shop'];
}

describe('the record of reads', () => {
  it('holds no digest that could confirm a guess at a value or a variable without the key', async () => {
    const env = { ARGOCD_ENV_PASSWORD: 'resolved by purser exec' };
    const [one, other] = [await recordedRead(env), await recordedRead(env)];
    expect(one?.mark).not.toBe(other?.mark);
    expect(one?.source).not.toBe(other?.source);
  });
});
