// js-yaml's writer is not used: it leaves text such as `0X1F` and `1_0e3` unquoted, which kubectl reads as numbers.
// This one quotes whatever it is not sure of.
import { quote } from './json.ts';
import { typePlainScalar } from './scalars.ts';
import { isMap, type Value } from './value.ts';

const SURELY_PLAIN = /^[A-Za-z_/][\w./@=+:, -]*$/;
const SURELY_A_BLOCK = /^[!-~][ -~]*\n[ -~\n]*$/;
/** YAML limits an ordinary key to 1,024 characters. */
const LONGEST_SIMPLE_KEY = 250;

/** One YAML document that kubectl reads back as `value`. */
export function formatYaml(value: Value): string {
  return `${formatNode(value, '')}\n`;
}

function formatNode(value: Value, margin: string): string {
  if (typeof value === 'string') return formatText(value, margin);
  if (typeof value === 'number') return formatNumber(value);
  if (!hasChildren(value)) return Array.isArray(value) ? '[]' : isMap(value) ? '{}' : String(value);

  const inner = `${margin}  `;
  const lines = Array.isArray(value)
    ? value.map((item) => `- ${formatNode(item, inner)}`)
    : Object.entries(value).map(([key, item]) => {
        const gap = hasChildren(item) ? `\n${inner}` : ' ';
        return `${formatKey(key, margin)}:${gap}${formatNode(item, inner)}`;
      });
  return lines.join(`\n${margin}`);
}

function hasChildren(value: Value): value is Exclude<Value & object, null> {
  return typeof value === 'object' && value !== null && Object.keys(value).length > 0;
}

function formatKey(key: string, margin: string): string {
  const text = formatLine(key);
  return text.length > LONGEST_SIMPLE_KEY ? `? ${text}\n${margin}` : text;
}

function formatText(text: string, margin: string): string {
  if (margin === '' || !SURELY_A_BLOCK.test(text) || / \n| $|\n\n$/.test(text)) return formatLine(text);
  const lines = text.replace(/\n$/, '').split('\n');
  return [text.endsWith('\n') ? '|' : '|-', ...lines.map((line) => line && margin + line)].join('\n');
}

function formatLine(text: string): string {
  const plain = SURELY_PLAIN.test(text) && !/: |[ :]$/.test(text) && typePlainScalar(text) === text;
  return plain ? text : quote(text);
}

function formatNumber(value: number): string {
  if (Number.isNaN(value)) return '.nan';
  return String(value).replace('Infinity', '.inf');
}
