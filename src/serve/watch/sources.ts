// The distinct secrets and objects that applications read, and when each is checked.

import { settingsFor } from '../../access/projects/project.ts';
import type { Settings } from '../../access/settings/schema.ts';
import { memo } from '../../lib/memo.ts';
import { typeOfStore } from '../../stores/registry.ts';
import type { SecretAddress } from '../../syntax/references/reference.ts';
import { ObjectFeeds, type Place } from './object-feeds.ts';
import { type Checking, nameOfSource, Source, type Watchable } from './source.ts';
import type { Census } from './telemetry.ts';

/** Its multiples fall evenly over the interval, however many there are. */
const GOLDEN_RATIO = 0.618_033_988_75;
/** A watch does not show that the right to read has been withdrawn, so a watched object is still read now and then. */
const INTERVALS_BETWEEN_WATCHED_READS = 20;

interface Entry {
  source: Source;
  timer: NodeJS.Timeout;
  leaveFeed?: () => void;
}

export class Sources {
  readonly #entries = new Map<string, Entry>();
  readonly #projects = new Map<string, { reader: string; settings: Settings }>();
  readonly #readers = new Map<string, string>();
  readonly #feeds: ObjectFeeds;
  #opened = 0;

  constructor(private readonly context: Checking) {
    this.#feeds = new ObjectFeeds(context);
    context.signal.addEventListener('abort', () => {
      for (const { timer } of this.#entries.values()) clearTimeout(timer);
    });
  }

  join(project: string, name: string, subject: Watchable, user: () => void): Source {
    const { reader, settings } = this.#about(project);
    const { source } = memo(this.#entries, `${reader} ${nameOfSource(subject)}`, () =>
      this.#open(new Source(reader, subject, this.context), placeOf(subject, settings)),
    );
    source.users.add(user);
    source.include(name, subject);
    if (!source.marks.has(name) && this.#feeds.covers(source)) source.check('routine');
    return source;
  }

  leave(source: Source, user: () => void): void {
    source.users.delete(user);
    if (source.users.size > 0) return;
    const id = `${source.scope.project} ${nameOfSource(source.subject)}`;
    const entry = this.#entries.get(id);
    clearTimeout(entry?.timer);
    entry?.leaveFeed?.();
    this.#entries.delete(id);
  }

  census(): Census['sources'] {
    const counts = { watched: 0, polled: 0, failing: 0 };
    for (const { source } of this.#entries.values())
      counts[source.isFailing ? 'failing' : this.#feeds.covers(source) ? 'watched' : 'polled']++;
    return counts;
  }

  #open(source: Source, place: Place | undefined): Entry {
    const { intervalMs } = this.context;
    let ticks = this.#opened++;
    const tick = (): void => {
      const isCovered = this.#feeds.covers(source) && !source.isFailing;
      if (!isCovered || ++ticks % INTERVALS_BETWEEN_WATCHED_READS === 0) source.check('routine');
    };
    const start = (): void => {
      entry.timer = setInterval(tick, intervalMs);
      tick();
    };
    const timer = setTimeout(start, ((ticks * GOLDEN_RATIO) % 1) * intervalMs);
    const entry: Entry = { source, timer, leaveFeed: place && this.#feeds.add(source, place) };
    return entry;
  }

  /** In `single` mode, projects with the same settings see the same, so the first of them reads for all. */
  #about(project: string): { reader: string; settings: Settings } {
    return memo(this.#projects, project, () => {
      const settings = settingsFor(this.context.sessions.settings, project);
      const isShared = settings.tenancy?.mode === 'single' && !settings.argocd?.useClusterSecrets;
      return {
        reader: isShared ? memo(this.#readers, JSON.stringify(settings), () => project) : project,
        settings,
      };
    });
  }
}

function placeOf(subject: Watchable, settings: Settings): Place | undefined {
  if (subject.type === 'lookup') return subject;
  const object = typeOfStore(settings, subject.store)?.objects?.parse(subject as SecretAddress);
  return object && { ...object, apiVersion: 'v1' };
}
