import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { formatTable } from '../../cli/format.js';
import { Output } from '../../cli/output.js';
import { inputError } from '../../shared/errors.js';
import { escapeControls } from '../../shared/printable.js';

/** Sets the title, clears the screen with a C1 control, returns to the line's start, and reverses the text. */
const HOSTILE = 'a\x1b]0;title\x07\x9b2J\r\u202eb';
const ESCAPED = 'a\\u001b]0;title\\u0007\\u009b2J\\u000d\\u202eb';

function capture(write, { isTTY = false, json = false } = {}) {
  const chunks = [];
  const spies = [process.stdout, process.stderr].map((stream) =>
    vi.spyOn(stream, 'write').mockImplementation((text) => chunks.push(text)),
  );
  const wasTTY = process.stdout.isTTY;
  vi.stubEnv('TERM', 'xterm');
  onTestFinished(() => vi.unstubAllEnvs());
  process.stdout.isTTY = isTTY;
  try {
    write(new Output(json));
  } finally {
    process.stdout.isTTY = wasTTY;
    for (const spy of spies) spy.mockRestore();
  }
  return chunks.join('');
}

test.each(['print', 'log', 'printData'])('%s escapes what a terminal would act on', (method) => {
  expect(capture((output) => output[method](HOSTILE), { isTTY: true })).toBe(`${ESCAPED}\n`);
});

test('the status line escapes it too, and stays one line', () => {
  expect(capture((output) => output.setStatusLine(`${HOSTILE}\n`), { isTTY: true })).toBe(`\r${ESCAPED} \x1b[K`);
});

test('data goes into a pipe unchanged', () => {
  expect(capture((output) => output.printData(HOSTILE))).toBe(`${HOSTILE}\n`);
});

test('a line break cannot forge a message or a row', () => {
  expect(capture((output) => output.log('a\nThe run has finished.'))).toBe('a\n  The run has finished.\n');
  expect(formatTable([['site'], ['a\nb']]).split('\n')).toHaveLength(3);
});

test('a JSON line has no raw control character, and keeps its value', () => {
  const unit = fc.oneof(fc.constantFrom(...HOSTILE, '\\', '\x7f'), fc.string({ unit: 'binary', maxLength: 1 }));
  const property = fc.property(fc.string({ unit }), (text) => {
    const line = capture((output) => output.record({ text }), { json: true }).slice(0, -1);
    expect(line).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(JSON.parse(line)).toEqual({ text });
  });
  fc.assert(property, { seed: 1 });
});

test('an error is printable for a program that uses Covey as a library', () => {
  expect(inputError(HOSTILE).message).toBe(ESCAPED);
});

test('other scripts and emoji are left alone', () => {
  const text = 'می\u200cخواهم 👩\u200d⚕️ größe 年齢\tשלום';
  expect(escapeControls(text)).toBe(text);
});
