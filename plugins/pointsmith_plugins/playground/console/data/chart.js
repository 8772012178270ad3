import { echarts } from "nicegui-echart";

const GRID = { left: 58, right: 22, top: 18, bottom: 30 };
const DATES = { day: "{d} {MMM}", month: "{MMM} {yyyy}" };
const CROSS = "path://M2,0L5,3L8,0L10,2L7,5L10,8L8,10L5,7L2,10L0,8L3,5L0,2Z";

export default {
  props: { drawing: Object },
  emits: ["zoom", "reset"],
  data: () => ({ drag: null }),
  template: `
    <div class="chart" @pointerdown="press" @pointermove="move" @pointerup="release" @pointercancel="drag = null"
         @dblclick="$emit('reset')">
      <div ref="canvas" class="fill"></div>
      <div v-if="isDragging" class="chart-drag"
           :style="{ left: Math.min(...drag) + 'px', width: Math.abs(drag[1] - drag[0]) + 'px' }"></div>
    </div>`,
  computed: {
    isDragging() {
      return this.drag && Math.abs(this.drag[1] - this.drag[0]) > 5;
    },
  },
  watch: { drawing: "draw" },
  mounted() {
    this.sizes = new ResizeObserver(() => (this.chart?.resize(), this.draw()));
    this.sizes.observe(this.$el);
    this.themes = new MutationObserver(this.draw);
    this.themes.observe(document.body, { attributeFilter: ["class"] });
  },
  beforeUnmount() {
    this.sizes.disconnect();
    this.themes.disconnect();
    this.chart?.dispose();
  },
  methods: {
    draw() {
      if (!this.drawing) return this.chart?.clear();
      if (!this.$el.clientWidth || !this.$el.clientHeight) return;
      this.chart ??= echarts.init(this.$refs.canvas, null, { renderer: "svg" });
      const style = getComputedStyle(this.$el);
      const colour = (name) => style.getPropertyValue(`--${name}`).trim();
      this.chart.setOption(options(Vue.toRaw(this.drawing), colour), { replaceMerge: ["series"] });
    },
    across(event) {
      const x = event.clientX - this.$el.getBoundingClientRect().left;
      return Math.min(Math.max(x, GRID.left), this.$el.clientWidth - GRID.right);
    },
    press(event) {
      if (this.drawing && event.button === 0) this.drag = [this.across(event), this.across(event)];
    },
    move(event) {
      if (!this.drag) return;
      this.drag[1] = this.across(event);
      if (this.isDragging) this.$el.setPointerCapture(event.pointerId);
    },
    release() {
      if (this.isDragging && this.drawing) {
        const times = this.drag.map((x) => this.chart.convertFromPixel({ xAxisIndex: 0 }, x));
        this.$emit("zoom", Math.min(...times), Math.max(...times));
      }
      this.drag = null;
    },
  },
};

function options({ since, until, lines }, colour) {
  const axisLabel = { color: colour("soft"), fontSize: 11, hideOverlap: true };
  const rule = { lineStyle: { color: colour("rule") } };
  return {
    useUTC: true,
    animation: false,
    textStyle: { fontFamily: "Roboto, sans-serif" },
    grid: GRID,
    tooltip: {
      trigger: "axis", confine: true, formatter: tooltip, padding: [6, 10], transitionDuration: 0,
      backgroundColor: colour("card"), borderColor: colour("rule"), textStyle: { color: colour("ink"), fontSize: 12 },
    },
    xAxis: { type: "time", min: since, max: until, axisLine: rule, axisTick: rule, axisLabel: { ...axisLabel, formatter: DATES } },
    yAxis: [
      { type: "value", scale: true, axisLabel, splitLine: { lineStyle: { color: colour("faint-rule") } } },
      { type: "value", min: 0, max: 1, show: false },
    ],
    series: lines.flatMap((line, index) => series(line, colour(`line-${index}`), colour)),
  };
}

// A line, a hollow diamond for each uncertain point, and a cross along the bottom for each bad one.
function series({ label, stretches, doubtful }, own, colour) {
  const isShort = stretches.reduce((sum, stretch) => sum + stretch.length, 0) < 60;
  const data = stretches.flatMap((stretch, index) => {
    const isLast = index === stretches.length - 1;
    const hasDot = (at) => isShort || stretch.length === 1 || (isLast && at === stretch.length - 1);
    const points = stretch.map((value, at) => (hasDot(at) ? { value, symbol: "circle" } : value));
    return isLast ? points : [...points, [stretch.at(-1)[0], null]];
  });
  const marks = (isBad) => doubtful
    .filter((point) => point[3] === isBad)
    .map(([time, shown, quality]) => ({ value: [time, isBad ? 0.02 : shown], shown, quality }));
  const shared = { name: label, color: own, emphasis: { disabled: true }, clip: false };
  return [
    { ...shared, type: "line", data, symbol: "none", symbolSize: 5, lineStyle: { width: 1.5 } },
    {
      ...shared, type: "scatter", data: marks(false), symbol: "diamond", symbolSize: 8,
      itemStyle: { color: colour("card"), borderColor: own, borderWidth: 1.5, opacity: 1 },
    },
    { ...shared, type: "scatter", data: marks(true), yAxisIndex: 1, symbol: CROSS, symbolSize: 8, color: colour("bad") },
  ].filter((each) => each.data.length);
}

// Built of elements, so that no name becomes HTML.
function tooltip(points) {
  const element = (className, textContent) => Object.assign(document.createElement("div"), { className, textContent });
  const made = element("", "");
  made.append(element("aside", new Date(points[0].value[0]).toISOString().replace("T", " ").replace(/(\.000)?Z/, " UTC")));
  for (const { seriesName, value, data, color, borderColor } of points.filter((point) => point.value[1] !== null)) {
    const row = element("chart-value", "");
    row.style.setProperty("--line", data.quality ? borderColor ?? color : color);
    row.append(element("", seriesName), element("code", data.quality ? `${data.shown ?? "no number"} · ${data.quality}` : value[1]));
    made.append(row);
  }
  return made;
}
