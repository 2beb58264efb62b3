// Runs on the audio thread, and hands the microphone's samples to the page every 32 ms or so.
registerProcessor("capture", class extends AudioWorkletProcessor {
  block = new Float32Array(128 * Math.round((0.032 * sampleRate) / 128));
  filled = 0;

  process([[samples]]) {
    for (const sample of samples ?? []) {
      this.block[this.filled++] = sample;
      if (this.filled < this.block.length) continue;
      this.port.postMessage(this.block);
      this.filled = 0;
    }
    return true;
  }
});
