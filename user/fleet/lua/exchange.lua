-- An agent's turn. See exchange.h for the request and the answer.
local function exchange(text)
  local request, answer = cjson.decode(text), {now_ms = now}
  answer.number, answer.stamp = current_revision()
  answer.departures = count_in(call('HGET', state, 'departures'))
  if request.former_id then
    end_leases(request.former_id)
    forget_host(request.former_id)
  end
  exchange_leases(request, answer)
  if request.report then note_report(request.id, request.report) end
  exchange_ops(request, answer)
  return cjson.encode(answer)
end

local function sign_off(host)
  if call('ZSCORE', seen, host) then
    call('HSET', state, 'departures', count_in(call('HGET', state, 'departures')) + 1)
  end
  end_leases(host)
  forget_host(host)
  return '{}'
end
