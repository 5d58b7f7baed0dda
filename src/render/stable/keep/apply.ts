// Runs the source with the chosen values, and puts into its output the texts that no value of a draw gives.
import { encodeBase64 } from '../../../lib/yaml/text.ts';
import { isBinary } from '../fields.ts';
import type { Output } from '../output.ts';
import {
  type Draw,
  type GeneratedField,
  isReference,
  isToken,
  type Landing,
  type Oracle,
  type Trial,
} from './draws.ts';
import { type Keeper, locate } from './keeper.ts';
import { judgeMismatches } from './mismatches.ts';
import { FORMS, layersOf, replaceRanges } from './spans.ts';
import { tokensIn } from './tokens.ts';

/** Runs the source. Undefined means that it refused the values, which is an answer only if `mayRefuse` is set. */
export type Rerun<Run extends Trial> = (oracle: Oracle, mayRefuse: boolean) => Promise<Run | undefined>;

/** `base` serves if it happens to have had the chosen values. */
export async function apply<Run extends Trial>(keeper: Keeper, base: Run | undefined, rerun: Rerun<Run>): Promise<Run> {
  const { choices } = keeper;
  const untried = (): Draw[] => keeper.trace.draws.filter((draw) => choices.isUntried(draw));
  const run = await choices.recording(async () => {
    const first = base && (await choices.agreeWith(base)) ? base : await rerun(choices, untried().length > 0);
    if (first) fill(keeper, first.output);
    // A live value may not be valid YAML where the chart leaves it unquoted, or not survive the chart's `lower`.
    const failed = untried().filter((draw) => !first || !keeper.isMet(choices.chosen(draw)?.landing as Landing));
    if (first && failed.length === 0) return first;
    for (const draw of failed) choices.reject(draw);
    const second = (await rerun(choices, false)) as Run;
    fill(keeper, second.output);
    return second;
  });
  judgeMismatches(keeper);
  pinInto(keeper, run.output);
  return run;
}

function fill(keeper: Keeper, output: Output): void {
  keeper.filled.clear();
  keeper.applied.clear();
  for (const field of keeper.trace.fields) {
    const applied = output.at(field.position);
    if (!applied) continue;
    keeper.applied.set(field, applied);
    const layer = layersOf(applied.value)[field.depth] ?? '';
    const located = locate(field, layer, (landing) => expectedText(landing, keeper));
    for (const [index, landing] of field.landings.entries()) {
      const expected = expectedText(landing, keeper);
      const computed = isToken(landing) || !located ? expected : located[index]?.text;
      // The text around a value may have changed with something that was not traced, such as a certificate's digest.
      const start = located?.[index]?.start ?? (isToken(landing) ? landing.start : layer.indexOf(expected ?? '\0'));
      if (computed !== undefined && start >= 0)
        keeper.filled.set(landing, { start, end: start + computed.length, computed });
    }
  }
}

/** What a landing reads with the chosen values, if that can be said without a run. */
function expectedText({ kind, draws, forms }: Landing, { choices }: Keeper): string | undefined {
  const contents = draws.map((draw) => choices.chosen(draw)?.value.content);
  const [content] = contents;
  if (forms) return forms.map((form, index) => FORMS[form].write(String(contents[index]))).join('');
  if (!isToken({ kind }) || content === undefined || Array.isArray(content)) return undefined;
  const text = typeof content === 'string' ? content : kind === 'key' ? content.Key : content.Cert;
  return tokensIn(text)[0]?.text ?? text;
}

/** Wherever `output` has a text that a pin replaces, puts the pinned one. */
export function pinInto(keeper: Keeper, output: Output): void {
  for (const field of keeper.applied.keys()) {
    const whole = wholePin(field, keeper);
    const hasPin = whole !== undefined || field.landings.some((each) => keeper.filled.get(each)?.pinned !== undefined);
    const target = hasPin && keeper.fieldIn(field, output);
    if (!target) continue;
    const edits = (keeper.textsIn(field, output) ?? []).flatMap((range, index) => {
      const { computed, pinned } = keeper.filled.get(field.landings[index] as Landing) ?? {};
      return pinned !== undefined && range.text === computed ? [{ ...range, pinned }] : [];
    });
    let text = replaceRanges(layersOf(target.value)[field.depth] ?? '', edits, ({ pinned }) => pinned);
    for (let depth = 0; depth < field.depth; depth++) text = encodeBase64(text);
    if (whole !== undefined || edits.length > 0) output.write(target, whole ?? text);
  }

  for (const [field, { liveText }] of keeper.evidence.fields) {
    const target = field.rendered.holder && keeper.fieldIn(field, output);
    // Unlike `helm template`, an install cuts the line break from a block of text at the end of a template. And a value
    // that the chart leaves unquoted may read as a number.
    if (target) output.write(target, target.value === `${liveText}\n` ? (liveText as string) : target.value);
  }
}

/** A key like `sk_RANDOM` is a single token, so a live text of another form is kept whole. */
function wholePin(field: GeneratedField, { evidence, options }: Keeper): string | undefined {
  const { liveText, doubt } = evidence.in(field);
  if (!doubt || liveText === undefined || isBinary(liveText)) return undefined;
  const isOnlyHere = (draw: Draw): boolean =>
    !draw.first.origin.isInLoop &&
    !isReference(draw.first) &&
    options.landingsOf(draw).every((each) => each.field === field);
  const isOneToken = /^[\w.+/-]*$/.test(replaceRanges(field.text, field.landings, () => ''));
  return isOneToken && field.landings.every(({ draws }) => draws.every(isOnlyHere)) ? liveText : undefined;
}
