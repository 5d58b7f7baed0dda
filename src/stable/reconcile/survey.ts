import { encodeBase64 } from '../../yaml/text.ts';
import { textAt, type ValueMap } from '../../yaml/value.ts';
import type { Oracle } from '../calls.ts';
import { Complaint, type Run, type Runner } from '../runner.ts';
import { hiddenView } from '../view.ts';
import { isTelling } from './units.ts';

const MAX_ROUNDS = 6;

export interface Survey {
  run: Run;
  /** The ids of the objects that were hidden from `lookup` because the chart itself writes them. */
  own: Set<string>;
}

/**
 * Runs the chart as at its first install: none of its own Secrets exists, so every guard gives way to its draw or to
 * the supplied value. Which Secrets are its own is known only from the output, so this starts from `guess`.
 */
export async function survey(
  runner: Runner,
  newOracle: () => Oracle,
  guess: Iterable<string>,
  application: string,
): Promise<Survey> {
  let own = new Set(guess);
  const foreign = new Set<string>();
  for (let round = 1; ; round++) {
    const run = await runner.run(newOracle(), hiddenView(own)).catch((error) => {
      // The chart may insist on a Secret that it once wrote, and that the user now provides.
      if (!(error instanceof Complaint) || error.lookups.ownAsked.length === 0 || round >= MAX_ROUNDS) throw error;
      return error;
    });
    const written =
      run instanceof Complaint || !run.lookups.isUsed ? new Map() : run.output.holders('Secret', 'ConfigMap');
    // A ConfigMap of the chart's may be how it remembers things, so it is hidden only if that makes the chart draw for it.
    const isOwn = (id: string): boolean =>
      written.has(id) && (id.startsWith('Secret/') || holdsDraw(written.get(id), run));
    const wronglyHidden = run.lookups.ownAsked.filter((id) => !isOwn(id));
    // A chart that writes a Secret only while there is none does not write it once it is live, so Argo CD's mark counts too.
    const wronglyShown = [...run.lookups.shown].filter(
      ([id, live]) =>
        !foreign.has(id) && (written.has(id) || (id.startsWith('Secret/') && isTrackedBy(live, application))),
    );
    if (!(run instanceof Complaint) && (wronglyHidden.length + wronglyShown.length === 0 || round >= MAX_ROUNDS)) {
      const secrets = [...written.keys()].filter((id) => id.startsWith('Secret/') && !foreign.has(id));
      return { run, own: new Set([...run.lookups.ownAsked, ...secrets]) };
    }
    for (const id of wronglyHidden) foreign.add(id);
    own = new Set([...own, ...wronglyShown.map(([id]) => id)].filter((id) => !foreign.has(id)));
  }
}

function holdsDraw(configMap: ValueMap, run: Run | Complaint): boolean {
  const text = JSON.stringify(configMap.data ?? {}).toLowerCase();
  const isThere = (value: string): boolean =>
    isTelling(value) && [value, encodeBase64(value)].some((form) => text.includes(form.toLowerCase()));
  return !(run instanceof Complaint) && run.calls.some(({ value }) => typeof value === 'string' && isThere(value));
}

function isTrackedBy(object: ValueMap, application: string): boolean {
  const mark = textAt(object, 'metadata', 'annotations', 'argocd.argoproj.io/tracking-id')?.split(':')[0];
  return (mark ?? textAt(object, 'metadata', 'labels', 'app.kubernetes.io/instance')) === application;
}
