import { Failures } from '../errors/error.ts';
import type { Owner } from '../state/store.ts';
import { fieldId, isBinary, type OutputField } from './fields.ts';
import { cannotAdopt } from './live.ts';
import { findValue, keepsAll, recover } from './recover.ts';

/** Decides which live values take the place of new `ref+generated://` values, and whether any would still be lost. */
export class Adoption {
  readonly adopted = new Map<string, { value: string; field: OutputField }>();
  readonly #dissenters = new Set<OutputField>();

  constructor(
    /** The values that have landed nowhere yet, by name. */
    private readonly drawn: ReadonlyMap<string, string>,
    /** Those that have, and so cannot give way. */
    private readonly settled: ReadonlyMap<string, string>,
    /** The fields as rendered with the new values, and what each holds in the cluster. */
    private readonly live: ReadonlyMap<OutputField, string>,
  ) {
    const names = new Map([...drawn].map(([name, value]) => [value, name]));
    for (const [field, text] of [...live].sort(([a], [b]) => byAuthority(a, b))) {
      for (const [fresh, value] of isBinary(text) ? [] : recover(field.value, [...names.keys()], text)) {
        const name = names.get(fresh) as string;
        if (!this.adopted.has(name)) this.adopted.set(name, { value, field });
        else if (this.adopted.get(name)?.value !== value) this.#dissenters.add(field);
      }
    }
  }

  /** Throws for each key of a Secret whose live value `final` would not keep. */
  refuseLosses(final: readonly OutputField[], { project, application }: Owner): void {
    const failures = new Failures();
    const finalValues = new Map(final.map((field) => [fieldId(field), field.value]));
    for (const [field, live] of this.live) {
      const value = finalValues.get(fieldId(field)) ?? '';
      if (field.holder !== 'Secret' || keepsAll(value, live) || this.#keepsValues(field, value, live)) continue;
      failures.add(cannotAdopt(fieldId(field), { project, application }, this.#reasonFor(field)));
    }
    failures.throwIfAny();
  }

  #reasonFor(field: OutputField): string {
    if (this.#dissenters.has(field)) return 'another key holds a different one for the same name';
    const [name] = [...this.settled].find(([, value]) => findValue(field.value, value)) ?? [];
    return name
      ? `ref+generated://${name} already has another value, made for another key`
      : 'the generated value cannot be read out of it';
  }

  /** The text around the values may change, if each stands in the new text just as it does in the live one. */
  #keepsValues(field: OutputField, final: string, live: string): boolean {
    const shown = [...this.drawn, ...this.settled].filter(([, value]) => findValue(field.value, value));
    const isKept = (value?: string): boolean => Boolean(value && findValue(live, value) && findValue(final, value));
    return (
      shown.length > 0 &&
      !this.#dissenters.has(field) &&
      shown.every(([name]) => isKept(this.settled.get(name) ?? this.adopted.get(name)?.value))
    );
  }
}

/** A Secret says more than another kind, and a field that is the value alone more than one with text around it. */
function byAuthority(a: OutputField, b: OutputField): number {
  return Number(b.holder === 'Secret') - Number(a.holder === 'Secret') || a.value.length - b.value.length;
}
