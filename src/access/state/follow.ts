import { PurserError } from '../../lib/errors/error.ts';
import { pause } from '../../lib/time.ts';
import { type FollowedCollection, type Follower, follow } from '../kubernetes/follow.ts';
import type { Secret } from '../kubernetes/objects.ts';
import type { Settings } from '../settings/schema.ts';
import { DirectoryState } from './directory.ts';
import { collectionOf, ownerOf, recordOf } from './kubernetes.ts';
import { type Owner, type RecordKey, recordName, type StoredRecord } from './store.ts';

const DIRECTORY_PAUSE_MS = 500;

export interface StateFollower extends Omit<Follower, 'onChange'> {
  /** A record that is new or changed, or undefined for one that is gone. */
  onChange: (owner: Owner, stored: StoredRecord | undefined) => void;
}

/** Reports every record of a kind, and then every change, until `signal` fires. */
export function followState(
  { state }: Settings,
  withClient: FollowedCollection['withClient'],
  kind: RecordKey['kind'],
  follower: StateFollower,
  signal: AbortSignal,
): Promise<void> {
  if (state?.directory) return followDirectory(new DirectoryState(state.directory), kind, follower, signal);
  const owners = new Map<string, Owner>();
  const onChange: Follower<Secret>['onChange'] = async (id, secret) => {
    const owner = secret ? ownerOf(secret) : owners.get(id);
    // A copy under another name is not the record.
    if (!owner || !id.endsWith(`/${recordName({ kind, ...owner })}`)) return;
    if (secret) owners.set(id, owner);
    else owners.delete(id);
    follower.onChange(owner, secret && (await recordOf(secret)));
  };
  return follow({ withClient, ...collectionOf(state?.namespace ?? '', kind) }, { ...follower, onChange }, signal);
}

async function followDirectory(
  state: DirectoryState,
  kind: RecordKey['kind'],
  follower: StateFollower,
  signal: AbortSignal,
): Promise<void> {
  const known = new Map<string, { key: RecordKey; version?: string }>();
  for (let isListed = false; !signal.aborted; await pause(DIRECTORY_PAUSE_MS, signal)) {
    try {
      for (const key of await state.list(kind)) known.set(recordName(key), { ...known.get(recordName(key)), key });
      for (const [name, entry] of known) {
        const { project, application } = entry.key;
        const stored = await state.get(entry.key);
        if (stored?.version !== entry.version) follower.onChange({ project, application }, stored);
        entry.version = stored?.version;
        if (!stored) known.delete(name);
      }
      if (!isListed) follower.onListed?.();
      isListed = true;
    } catch (error) {
      if (!(error instanceof PurserError)) throw error;
      follower.onError(error);
    }
  }
}
