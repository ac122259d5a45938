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
        static Content of(Message m) {
            List<String> keys = m.getKeys() == null ? null : List.of(m.getKeys().split(" "));
            return new Content(m.getTopic(), m.getTags(), keys, m.getFlag(), m.getProperties(), m.getBody());
        }

        Message toMessage() {
            var message = new Message(topic, tag, keys == null ? null : String.join(" ", keys), flag, body, true);
            if (properties != null) {
                // The accessor admits system properties, as setDelayTimeLevel and its kin would set them.
                properties.forEach((key, value) -> MessageAccessor.putProperty(message, key, value));
            }
            return message;
        }
    }

    record Receipt(String id, String offsetId, String broker, int queue, long offset, String recallHandle) {
        static Receipt of(SendResult result) throws ReflectiveOperationException {
            return new Receipt(result.getMsgId(), result.getOffsetMsgId(), result.getMessageQueue().getBrokerName(),
                result.getMessageQueue().getQueueId(), result.getQueueOffset(), recallHandle(result));
        }

        private static String recallHandle(SendResult result) throws ReflectiveOperationException {
            try {
                return (String) SendResult.class.getMethod("getRecallHandle").invoke(result);
            } catch (NoSuchMethodException inRelease4) {
                return null;
            }
        }
    }

    record Delivery(Content message, Receipt receipt, int retries, long bornMillis, long storedMillis, String bornHost) {
        static Delivery of(Content message) {
            return new Delivery(message, null, 0, 0, 0, null);
        }

        static Delivery of(MessageExt m) {
            String offsetId = m instanceof MessageClientExt client ? client.getOffsetMsgId() : m.getMsgId();
            return new Delivery(
                Content.of(m),
                new Receipt(m.getMsgId(), offsetId, m.getBrokerName(), m.getQueueId(), m.getQueueOffset(), null),
                m.getReconsumeTimes(), m.getBornTimestamp(), m.getStoreTimestamp(), m.getBornHostString());
        }
    }

    private Messages() {}
}
