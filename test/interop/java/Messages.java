import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;

/** Mirrors the types of the Go package rmq. */
final class Messages {
    record Content(String topic, String tag, List<String> keys, int flag, Map<String, String> properties, byte[] body) {
        Message toMessage() {
            var message = new Message(topic, tag, keys == null ? null : String.join(" ", keys), flag, body, true);
            if (properties != null) {
                // The accessor admits system properties, as setDelayTimeLevel and its kin would set them.
                properties.forEach((key, value) -> MessageAccessor.putProperty(message, key, value));
            }
            return message;
        }
    }

    record Receipt(String id, String offsetId, String broker, int queue, long offset) {
        static Receipt of(SendResult result) {
            return new Receipt(result.getMsgId(), result.getOffsetMsgId(), result.getMessageQueue().getBrokerName(),
                result.getMessageQueue().getQueueId(), result.getQueueOffset());
        }
    }

    record Delivery(Content message, Receipt receipt, int retries, long bornMillis, long storedMillis, String bornHost) {
        static Delivery of(MessageExt m) {
            List<String> keys = m.getKeys() == null ? null : List.of(m.getKeys().split(" "));
            return new Delivery(
                new Content(m.getTopic(), m.getTags(), keys, m.getFlag(), m.getProperties(), m.getBody()),
                new Receipt(m.getMsgId(), ((MessageClientExt) m).getOffsetMsgId(), m.getBrokerName(),
                    m.getQueueId(), m.getQueueOffset()),
                m.getReconsumeTimes(), m.getBornTimestamp(), m.getStoreTimestamp(), m.getBornHostString());
        }
    }

    private Messages() {}
}
