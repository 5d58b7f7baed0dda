// Finds the landings that do not have their claim although their draws have been given values, and states the facts
// about each for `judge`.
import { describeField, isBinary } from '../fields.ts';
import { followsArguments } from '../template/functions.ts';
import { isLive, judge, type Mismatch, STANDINGS } from './decide.ts';
import { type Draw, isBare, isReference, isToken, type Landing } from './draws.ts';
import type { Claim, Filled, Keeper } from './keeper.ts';
import type { Candidate } from './options.ts';
import { tokenKey } from './tokens.ts';

/** Sets the keeper's pins, followers and doubts. */
export function judgeMismatches(keeper: Keeper): void {
  const { evidence, filled, doubts, followers, context } = keeper;
  doubts.clear();
  followers.clear();
  for (const [field, { doubt }] of evidence.fields) if (doubt) doubts.set(field, { reason: doubt });

  // One pin serves every landing that has the same text from the same draw, so the weightiest claim goes first.
  const pins = new Map<string, string>();
  const pinKey = (landing: Landing): string =>
    JSON.stringify([landing.draws[0]?.first.key, filled.get(landing)?.computed]);
  const weightOf = (landing: Landing): number =>
    STANDINGS.indexOf((keeper.claimOn(landing) as Claim).standing) * 2 + (isBare(landing) ? 0 : 1);
  const texts = [...evidence.landings.keys()].filter((landing) => !isToken(landing));
  const unmet = texts.filter((landing) => keeper.claimOn(landing) && !keeper.isMet(landing));

  for (const landing of unmet.sort((a, b) => weightOf(a) - weightOf(b))) {
    const claim = keeper.claimOn(landing) as Claim;
    const verdict = judge(mismatchOf(landing, claim, pins.get(pinKey(landing)), keeper));
    const rival = verdict.reason === 'rival' ? keeper.choices.chosen(landing.draws[0] as Draw)?.landing : undefined;
    if (verdict.action === 'stop') doubts.set(landing.field, { reason: verdict.reason, other: rival?.field.id });
    else if (verdict.action === 'follow') followers.add(landing);
    else {
      (filled.get(landing) as Filled).pinned = claim.text;
      pins.set(pinKey(landing), claim.text);
    }
    if (verdict.reason === 'no secret' && landing.kind === 'text')
      context.notify(`${describeField(landing.field.id)} gets a new value, since the live one cannot be adopted`);
  }
  for (const landing of texts.filter((each) => filled.has(each) && (!keeper.claimOn(each) || followers.has(each))))
    (filled.get(landing) as Filled).pinned = pins.get(pinKey(landing));
  for (const landing of evidence.landings.keys())
    if (losesHash(landing, keeper)) doubts.set(landing.field, { reason: 'only-a-hash' });
}

/** `pinned` is the text that already stands in for this landing's in another field. */
function mismatchOf(landing: Landing, claim: Claim, pinned: string | undefined, keeper: Keeper): Mismatch {
  const { field, draws, forms, kind } = landing;
  const { slot, text, standing } = claim;
  const computed = keeper.filled.get(landing)?.computed;
  const isAsBefore = computed !== undefined && slot?.computed === keeper.context.session.fingerprint(computed);
  const winners = draws.flatMap((draw) => winnerElsewhere(draw, landing, claim, keeper) ?? []);
  // A text that the ledger has seen the chart compute, such as a hash, is a copy by its nature.
  const isCopy =
    (slot !== undefined && !forms) || winners.every((winner) => supersedes(winner, landing, claim, keeper));
  const isBeside = winners.length === draws.length || pinned !== undefined;
  const hadSameDraws = slot?.values.join() === draws.map((draw) => keeper.choices.chosen(draw)?.id).join();
  const isRestored = draws.some((draw) => keeper.choices.chosen(draw)?.standing === 'requested');

  return {
    isInSecret: field.rendered.holder === 'Secret' && kind === 'text',
    isAskedFor: standing !== 'requested' && (isRestored || (!forms && draws.some((draw) => keeper.isAskedFor(draw)))),
    isAlreadyPinned: isAsBefore || pinned === text,
    beside: isBeside ? (isCopy && (pinned === undefined || slot) ? 'copy' : 'rival') : undefined,
    cause:
      slot?.computed !== undefined && !forms && (hadSameDraws || winners.length > 0)
        ? causeOf(landing, claim, keeper)
        : undefined,
    canPin:
      computed !== undefined &&
      // A date whose format has changed is better written anew, and a reference must have its true value.
      (kind === 'time' ? !slot || isAsBefore : field.rendered.holder !== undefined || isBare(landing)) &&
      !draws.some(({ first }) => isReference(first)) &&
      (!isBinary(text) || (isBare(landing) && field.rendered.path[0] === 'data')),
  };
}

/** The value that another field has given the draw, if that is not the one which this landing had. */
function winnerElsewhere(draw: Draw, landing: Landing, { slot }: Claim, keeper: Keeper): Candidate | undefined {
  const winner = keeper.choices.chosen(draw);
  if (!winner || winner.standing === 'proposed' || winner.landing === landing || slot?.values.includes(winner.id ?? ''))
    return undefined;
  const isShown = keeper.options.landingsOf(draw).some((each) => each !== landing && keeper.isMet(each));
  return isShown || isReference(draw.first) ? winner : undefined;
}

/**
 * Whether the landing merely has the winner's earlier value. When someone changes a password by hand, the URL beside it
 * does. When they change it only in the URL, that says nothing about the key which holds it alone.
 */
function supersedes(winner: Candidate, landing: Landing, { standing, slot }: Claim, { evidence }: Keeper): boolean {
  if (!isLive(standing)) return standing !== 'deployed' || winner.standing !== 'deployed';
  const displaced = winner.landing ? evidence.storedFor(winner.landing).flatMap(({ values }) => values) : [];
  const isNewer = STANDINGS.indexOf(winner.standing) < STANDINGS.indexOf(standing);
  return isNewer && (winner.isBare || !isBare(landing)) && slot?.values.some((id) => displaced.includes(id)) === true;
}

/** Why the same draws give another text. A guard or a rewritten call shows that the chart means to keep it. */
function causeOf(landing: Landing, { slot }: Claim, { evidence, context }: Keeper): Mismatch['cause'] {
  const { owner } = evidence.of(landing);
  if (slot?.owner.template === owner.template) return 'values';
  const isChartsDoing = slot?.supplied === context.supplied || slot?.owner.source !== owner.source;
  return isChartsDoing || context.isLookedUp(landing.field.rendered.owner) ? 'templates' : 'both';
}

/** A hash that the ledger cannot account for, of a generated password that is neither live nor in the ledger. */
function losesHash(landing: Landing, keeper: Keeper): boolean {
  const { kind, field, draws } = landing;
  const { live } = keeper.evidence.of(landing);
  const { first, inputs } = draws[0] as Draw;
  if (!live || live.isReleased || !followsArguments(first.nature) || kind === 'key' || inputs.length === 0)
    return false;
  const isKept = tokenKey({ kind, text: keeper.textOf(landing) ?? '' }) === tokenKey({ kind, text: live.text });
  return (
    !isKept &&
    field.rendered.holder === 'Secret' &&
    !live.slot?.inputs &&
    !inputs.some((each) => keeper.isAskedFor(each))
  );
}
