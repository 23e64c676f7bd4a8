/** A well-known checkpoint of each family, by what people call the family. The first that matches counts. */
const CHECKPOINTS: readonly (readonly [RegExp, string])[] = [
  [/resnet[-_]?50/i, 'timm/resnet50.a1_in1k'],
  [/resnex?t/i, 'timm/resnet18.a1_in1k'],
  [/^vit(?![a-z])/i, 'google/vit-base-patch16-224'],
  [/dino/i, 'facebook/dinov2-small'],
  [/minilm/i, 'sentence-transformers/all-MiniLM-L6-v2'],
  [/distilbert/i, 'distilbert/distilbert-base-uncased'],
  [/roberta/i, 'FacebookAI/roberta-base'],
  [/bert/i, 'google-bert/bert-base-uncased'],
];

/** A name on the Hugging Face Hub, for an error about a bare name such as "resnet18". */
export const suggestCheckpoint = (name: string): string | undefined =>
  CHECKPOINTS.find(([family]) => family.test(name))?.[1];
