const METRIC_DESCRIPTIONS: Record<string, string> = {
  distanceRatio:
    'Median distance from a sample to its nearest real feature, over that between real features. Below 1, samples sit closer than real rows do',
  membershipAuc: "How well nearness to a sample tells the client's rows from held-out ones. 0.5 is chance",
  psnrOwn: "Best PSNR of decoded samples against the client's images, in dB",
  psnrHeldOut: 'The same against held-out images',
  psnrGap: 'The difference. Only this shows leakage of individual images',
  psnrGapCeiling: 'The gap when the real features are decoded',
  serverMembershipAuc: "membershipAuc for a server, which has only the extractor's starting weights",
  serverPsnrOwn: 'psnrOwn for such a server',
  serverPsnrGap: 'psnrGap for such a server',
};

const IMAGE_SECTION =
  "\n![Real and reconstructed images](leakage.png)\n\nFrom the top: the client's images; their real features, decoded; and the closest of the decoded samples.\n";

/** The text of `leakage.md`. */
export function formatLeakageReport(
  intro: string,
  metrics: Readonly<Record<string, number>>,
  hasImages: boolean,
): string {
  const rows = Object.entries(metrics).map(
    ([name, value]) => `| ${name} | ${value.toFixed(3)} | ${METRIC_DESCRIPTIONS[name]} |\n`,
  );
  const table = `| Figure | Value | Meaning |\n|---|---|---|\n${rows.join('')}`;
  return `# Leakage\n\n${intro}\n\n${table}${hasImages ? IMAGE_SECTION : ''}`;
}
