import base64
import struct

from counters import increase

from pointsmith.script import app, input

uplink = input.Json
eui = uplink["deviceInfo"]["devEui"]
meter = app.Lookup("meters", eui)
if meter is None:
    app.Reject(f"the meter {eui} is not in meters.csv")

last = app.State.get(eui)
if last and last["frame"] == uplink["fCnt"]:
    app.Skip()  # The meter sent this frame again.

pulses, millivolts = struct.unpack(">HH", base64.b64decode(uplink["data"]))
app.State[eui] = {"frame": uplink["fCnt"], "pulses": pulses}

app.Entity = meter["name"]
app.Time = uplink.GetDate("time")
app.Tags = {"building": meter["building"]}
app.WritePoint("battery_volts", millivolts / 1000)
app.WritePoint("rssi", max(gateway["rssi"] for gateway in uplink["rxInfo"]))
if last:
    app.WritePoint("litres", increase(last["pulses"], pulses, bits=16) * meter["litres_per_pulse"])
if millivolts / 1000 < app.Params["low_battery_volts"]:
    app.WriteEvent("the battery is low")
