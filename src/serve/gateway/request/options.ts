import type { Options } from '../../../argocd/options.ts';
import { isOption, readOptions } from '../../../argocd/options.ts';
import { DIRECTORY, ENTRY, HELM, JSONNET, SOURCE } from '../../../argocd/protocol.ts';
import type { Message } from '../../grpc/message.ts';

/** Takes the application's options out of its Helm parameters or its Jsonnet `extVars`. */
export function takeOptions(written: Message): { source: Message; options: Options } {
  const given: { name: string; value: string }[] = [];
  const take = (holder: Message, [field, ...below]: number[]): Message => {
    if (field === undefined) return holder;
    if (below.length > 0) {
      const block = holder.message(field);
      const changed = block && take(block, below);
      return changed && changed !== block ? holder.with(field, changed) : holder;
    }
    const entries = holder.messages(field);
    const own = entries.filter((entry) => isOption(entry.text(ENTRY.name)));
    for (const entry of own) given.push({ name: entry.text(ENTRY.name), value: entry.text(ENTRY.value) });
    return own.length > 0
      ? holder.with(
          field,
          entries.filter((entry) => !own.includes(entry)),
        )
      : holder;
  };

  const source = take(take(written, [SOURCE.helm, HELM.parameters]), [
    SOURCE.directory,
    DIRECTORY.jsonnet,
    JSONNET.extVars,
  ]);
  return { source, options: readOptions(given) };
}
